package source

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"

	"mkbundle/internal/convert"
	"mkbundle/internal/textfile"
)

// maxLicenseBytes is far above any licence or model card.
const maxLicenseBytes = 1 << 20

// LicenseOf returns the licence in the folder or the repository of a model from Open:
// its files byte for byte, or else what its model card says. It is nil if there is none.
func LicenseOf(ctx context.Context, model Model) (license []byte, err error) {
	from, ok := model.(*fromFolder)
	if !ok || from.folder == nil {
		return nil, nil
	}
	for _, name := range []string{"LICENSE", "LICENSE.txt", "LICENSE.md", "NOTICE", "NOTICE.txt", "USE_POLICY.md"} {
		path, err := fetchSmall(ctx, from.folder, name)
		var text []byte
		if path != "" {
			text, err = os.ReadFile(path)
		}
		if err != nil {
			return nil, err
		}
		if len(license) > 0 && len(text) > 0 {
			license = append(license, "\n\n"...)
		}
		license = append(license, text...)
	}
	if license != nil {
		return license, nil
	}
	path, err := fetchSmall(ctx, from.folder, "README.md")
	if path == "" {
		return nil, err
	}
	card, _ := textfile.ReadFile(path) // What is no text names no licence.
	return licenseOnCard(card), nil
}

// fetchSmall returns "" if the folder has no such file.
func fetchSmall(ctx context.Context, folder convert.Folder, name string) (string, error) {
	if size, ok := folder.Size(name); !ok || size > maxLicenseBytes {
		return "", nil
	}
	return folder.Fetch(ctx, name)
}

// licenseOnCard quotes the lines of a model card's front matter that name a licence.
func licenseOnCard(card string) []byte {
	rest, hasMatter := strings.CutPrefix(card, "---\n")
	matter, _, _ := strings.Cut(rest, "\n---")
	lines := regexp.MustCompile(`(?m)^license(_name|_link)?:.*(\n[ -].*)*`).FindAllString(matter, -1)
	if !hasMatter || lines == nil {
		return nil
	}
	return fmt.Appendf(nil, "The model came without the text of its licence. Its model card says:\n\n%s\n", strings.Join(lines, "\n"))
}
