//go:build !unix

package loader

// zeros returns zeros that take no memory until they are touched.
func zeros(size int) (data []byte, release func(), err error) {
	return make([]byte, size), func() {}, nil
}
