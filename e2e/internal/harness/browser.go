//go:build full

package harness

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// A Page is a tab of Chromium. An exception or a policy violation in it fails the test.
type Page struct {
	t   *testing.T
	ctx context.Context
}

// Browser starts Chromium, and returns its first tab, which is blank.
func Browser(t *testing.T) *Page {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v; .ci/install/chromium.sh installs it", err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(defaultTimeout),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("metrics-recording-only", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		// Without a display, Chromium otherwise reports no mouse.
		chromedp.Flag("blink-settings", "primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4"),
	)
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancel)
	return (&Page{ctx: ctx}).Tab(t, "about:blank")
}

// Tab opens a URL in another tab, which lasts as long as t.
func (p *Page) Tab(t *testing.T, url string) *Page {
	t.Helper()
	ctx, cancel := chromedp.NewContext(p.ctx)
	tab := &Page{t, ctx}
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Exception != nil || message.Source == "security" {
				t.Errorf("in the page: %v", message)
			}
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-done
	})
	tab.Do(chromedp.EmulateViewport(1180, 860), chromedp.Navigate(url))
	return tab
}

// Do runs steps in the tab.
func (p *Page) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, defaultTimeout)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

// Eval returns the value of a JavaScript expression as text. In it, all(selector)
// is an array of the matching elements that are not hidden.
func (p *Page) Eval(expression string) string {
	p.t.Helper()
	const all = "(selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility({visibilityProperty: true}))"
	script := "(async (all) => String(await (" + expression + ")))(" + all + ")"
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	if err != nil {
		p.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// Await waits until an expression has a value.
func (p *Page) Await(expression, want string) {
	p.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		got := p.Eval(expression)
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("%s\n got %.2000q\nwant %.2000q", expression, got, want)
		}
	}
}

// Shows waits until the elements that match a selector have exactly these texts.
func (p *Page) Shows(selector string, texts ...string) {
	p.t.Helper()
	want := ""
	for _, text := range texts {
		want += "«" + text + "»"
	}
	p.Await("all("+Quote(selector)+").map((e) => `«${e.textContent}»`).join('')", want)
}

// Click clicks the first element that matches a selector, with the mouse.
func (p *Page) Click(selector string) {
	p.t.Helper()
	p.Do(chromedp.MouseClickXY(p.centre(selector)))
}

// DoubleClick clicks twice at the place of an element, whatever the first click puts there.
func (p *Page) DoubleClick(selector string) {
	p.t.Helper()
	x, y := p.centre(selector)
	p.Do(chromedp.MouseClickXY(x, y), chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
}

// BringToFront makes this the tab that is shown.
func (p *Page) BringToFront() {
	p.t.Helper()
	if _, err := chromedp.Call(p.ctx, page.BringToFront, struct{}{}); err != nil {
		p.t.Fatal(err)
	}
}

func (p *Page) centre(selector string) (x, y float64) {
	p.t.Helper()
	p.Await("all("+Quote(selector)+").length > 0", "true")
	var at [2]float64
	Decode(p.t, p.Eval(`((e) => {
		e.scrollIntoView({block: 'nearest'});
		const box = e.getBoundingClientRect();
		return JSON.stringify([box.x + box.width / 2, box.y + box.height / 2]);
	})(all(`+Quote(selector)+`)[0])`), &at)
	return at[0], at[1]
}

// Type presses keys. "\r" is Enter, and "\n" is Enter with Shift.
func (p *Page) Type(keys string) {
	p.t.Helper()
	for _, key := range keys {
		if key != '\r' && key != '\n' {
			p.Do(chromedp.KeyEvent(string(key)))
			continue
		}
		// KeyEvent would insert the line break even if the page prevented it, as no keyboard does.
		enter := input.DispatchKeyEventParams{Type: "keyDown", Key: "Enter", Text: "\r", WindowsVirtualKeyCode: '\r'}
		if key == '\n' {
			enter.Modifiers = int64(kb.ModifierShift)
		}
		if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, enter); err != nil {
			p.t.Fatal(err)
		}
	}
}

// Screenshot saves NAME.png in the folder that MKBUNDLE_SCREENSHOTS names, if any.
func (p *Page) Screenshot(name string) {
	p.t.Helper()
	folder := os.Getenv("MKBUNDLE_SCREENSHOTS")
	if folder == "" {
		return
	}
	image, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(folder, name+".png"), image, 0o644)
	}
	if err != nil {
		p.t.Fatal(err)
	}
}

// Quote returns a JavaScript string literal.
func Quote(text string) string {
	literal, _ := json.Marshal(text) // Strings always encode.
	return string(literal)
}

// PreferScheme sets the system's colour scheme to "light" or "dark".
func (p *Page) PreferScheme(scheme string) {
	p.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		p.t.Fatal(err)
	}
}

// AllowClipboard lets an origin read the clipboard.
func (p *Page) AllowClipboard(origin string) {
	p.t.Helper()
	if _, err := chromedp.CallBrowser(p.ctx, browser.SetPermission, browser.SetPermissionParams{
		Permission: &browser.PermissionDescriptor{Name: "clipboard-read"}, Setting: browser.PermissionSettingGranted, Origin: origin,
	}); err != nil {
		p.t.Fatal(err)
	}
}
