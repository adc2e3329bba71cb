package startup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"mkbundle/gpu/jit"
	"mkbundle/internal/gpu/detect"
)

// hipAPI takes a cached library, or compiles one.
type hipAPI struct{}

func (hipAPI) present() bool { return len(detect.ListAMD()) > 0 }

// list needs no child, since the kernel's files tell all.
func (hipAPI) list(context.Context, *starter) []*GPU { return gpusOf(refuseIfStatic(detect.ListAMD())) }

func (hipAPI) survey() ([]detect.GPU, error) { return detect.ListAMD(), nil }

func (hipAPI) prepare(ctx context.Context, s *starter, group, listed []*GPU) {
	targets := s.jointTargets(ctx, group)
	for _, g := range group {
		if slices.Contains(targets, g.Target) {
			g.view = viewOf(g, targets, listed)
		} else {
			g.view = viewOf(g, []string{g.Target}, listed)
		}
		if err := s.tryLibrary(ctx, g); errors.Is(err, jit.ErrNoCompiler) && s.GPU == Any && !detect.MayHaveVulkan() {
			g.Problem = fmt.Sprintf("%v, or install a Vulkan driver such as Mesa's", err)
		}
	}
}

func (hipAPI) open(r route, loaded func()) (opened, error) {
	defer r.View.hideOthers()()
	return openCompiled(r, loaded)
}

func (hipAPI) advise(code int) *failure {
	if code == 100 || code == 101 {
		return &failure{transient, "ROCm finds no GPU; see whether rocminfo does, and whether this one needs HSA_OVERRIDE_GFX_VERSION"}
	}
	return adviseCompiled(code)
}

func (hipAPI) faultAdvice() string {
	return "try a newer ROCm, HSA_ENABLE_SDMA=0, or another HSA_OVERRIDE_GFX_VERSION"
}

// HIP loads a library for one visible GPU after another, and stops at the first for
// which it has no code. So AMD GPUs that work together share one library with all
// their targets, and the others are hidden from HIP.

// A view is how a GPU's driver is to see it.
type view struct {
	// Target is what its library is compiled for.
	Target string
	// Index is its number among the driver's GPUs, of which there are Peers.
	Index, Peers int
	// Shown, unless nil, has the ordinals of the only GPUs that HIP may see.
	Shown []int
}

// jointTargets returns the group's targets, without those that do not compile.
func (s *starter) jointTargets(ctx context.Context, group []*GPU) []string {
	var targets []string
	for _, g := range group {
		if !slices.Contains(targets, g.Target) {
			targets = append(targets, g.Target)
		}
	}
	slices.Sort(targets)
	fails := func(target string) bool {
		_, err := s.build(ctx, group[0], target, s.Recompile)
		return err != nil
	}
	if len(targets) > 1 && fails(strings.Join(targets, ",")) {
		return slices.DeleteFunc(targets, fails)
	}
	return targets
}

func viewOf(g *GPU, targets []string, listed []*GPU) view {
	v := view{Target: strings.Join(targets, ",")}
	uncovered := func(other *GPU) bool { return !slices.Contains(targets, other.Target) }
	if g.Vendor == detect.AMD && slices.ContainsFunc(listed, uncovered) {
		listed = slices.DeleteFunc(slices.Clone(listed), uncovered)
		for _, other := range listed {
			v.Shown = append(v.Shown, other.Ordinal)
		}
	}
	v.Index, v.Peers = slices.Index(listed, g), len(listed)
	return v
}

// hideOthers sets the variables that HIP reads as it starts, until restore is called.
func (v view) hideOthers() (restore func()) {
	if v.Shown == nil {
		return func() {}
	}
	var ordinals, all []string
	for i, ordinal := range v.Shown {
		ordinals, all = append(ordinals, strconv.Itoa(ordinal)), append(all, strconv.Itoa(i))
	}
	// HIP's own list counts among what ROCR's leaves, and overrides CUDA_VISIBLE_DEVICES.
	rocr, hip := override("ROCR_VISIBLE_DEVICES", ordinals), override("HIP_VISIBLE_DEVICES", all)
	return func() {
		rocr()
		hip()
	}
}

func override(name string, list []string) (restore func()) {
	before, wasSet := os.LookupEnv(name)
	_ = os.Setenv(name, strings.Join(list, ",")) // both are valid
	return func() {
		if wasSet {
			_ = os.Setenv(name, before)
		} else {
			_ = os.Unsetenv(name)
		}
	}
}
