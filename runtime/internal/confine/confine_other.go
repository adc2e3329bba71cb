//go:build !linux || !(amd64 || arm64)

package confine

// Apply confines every thread as far as the system can, which here is not at all.
func Apply(Policy) Report {
	return Report{Problems: []string{"confinement needs Linux on amd64 or arm64"}}
}
