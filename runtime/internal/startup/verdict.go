package startup

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mkbundle/internal/host"
	"mkbundle/runtime/internal/timing"
)

// A verdict is the remembered outcome of a self-test.
type verdict struct {
	// Failure is nil for a pass.
	Failure  *failure
	Findings Findings
	// Libraries are those that were tested. A change to any voids the verdict.
	Libraries []stamp
}

// A stamp tells one version of a file from another.
type stamp struct {
	Path           string
	Size, Modified int64
}

// verify returns nil if the route has passed its self-test, now or earlier, and
// gives g its findings.
func (s *starter) verify(ctx context.Context, g *GPU, r route) error {
	request := probeRequest{Route: r}
	if s.Program != nil {
		request.Shapes = timing.ShapesOf(s.Program)
	}
	key := digest("verdict", s.Version, r.Code, r.Types, r.Options, r.View, r.ID, r.Vulkan.NoMatrices, request.Shapes,
		g.Name, g.PCI, g.Chip, g.Total, g.Driver, driverEnvironment(), host.Processor(), host.Cores())
	var v verdict
	if !s.Recompile && !s.Thorough && s.recall(key, &v) && !slices.ContainsFunc(v.Libraries, stamp.changed) {
		if v.Failure != nil {
			return fmt.Errorf("at an earlier start %w; `doctor` tests it again", v.Failure)
		}
		g.Findings = v.Findings
		return nil
	}
	reply := s.probe(ctx, request)
	if ctx.Err() != nil {
		return context.Cause(ctx) // timings that were cut short must not be kept
	}
	if reply.Failure == nil || reply.Failure.Kind == faulty {
		s.remember(key, verdict{reply.Failure, reply.Findings, reply.Libraries})
	} else {
		s.forget(key)
	}
	if reply.Failure != nil {
		return reply.Failure
	}
	g.Findings = reply.Findings
	return nil
}

// driverEnvironment returns the variables that change which driver is loaded, or
// how it behaves.
func driverEnvironment() []string {
	prefixes := []string{
		"HSA_", "HIP_", "ROCR_", "CUDA_", "VK_", "MESA_", "RADV_", "ACO_", "ANV_", "INTEL_DEBUG=", "LP_",
		"LD_LIBRARY_PATH=", "LD_PRELOAD=", emulateVariable,
	}
	settings := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(setting, prefix) })
	})
	slices.Sort(settings)
	return settings
}

// vendorLibraries returns the driver's libraries that this process has loaded.
// The list is never nil.
func vendorLibraries() []stamp {
	maps, _ := os.ReadFile("/proc/self/maps") // elsewhere the driver's version must do
	stamps := []stamp{}
	pattern := regexp.MustCompile(`(?m) (/.*/(?:amdvlk|lib(?:cuda|nvidia-|amdhip|hsa-|hsakmt|amd_comgr|drm_amdgpu|vulkan))[^/\n]*)$`)
	for _, match := range pattern.FindAllSubmatch(maps, -1) {
		if s := stampOf(string(match[1])); !slices.Contains(stamps, s) {
			stamps = append(stamps, s)
		}
	}
	return stamps
}

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{Path: path}
	}
	return stamp{path, info.Size(), info.ModTime().UnixNano()}
}

func (s stamp) changed() bool { return stampOf(s.Path) != s }

// digest names a record after all that it depends on.
func digest(kind string, facts ...any) string {
	data, _ := json.Marshal(facts) // plain data
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%s-%x.json", kind, sum[:12])
}

// recall reads a record from the cache, and reports whether there was a whole one.
func (s *starter) recall(key string, value any) bool {
	dir, _ := s.cache.Dir()
	data, err := os.ReadFile(filepath.Join(dir, key))
	return dir != "" && err == nil && json.Unmarshal(data, value) == nil
}

// remember writes a record if it can. Without it the next start only takes longer.
func (s *starter) remember(key string, value any) {
	dir, _ := s.cache.Dir()
	if dir == "" {
		return
	}
	file, err := os.CreateTemp(dir, key+".new")
	if err != nil {
		return
	}
	if errors.Join(json.NewEncoder(file).Encode(value), file.Close()) != nil || os.Rename(file.Name(), filepath.Join(dir, key)) != nil {
		os.Remove(file.Name())
	}
}

func (s *starter) forget(key string) {
	if dir, _ := s.cache.Dir(); dir != "" {
		os.Remove(filepath.Join(dir, key))
	}
}
