// Package cachedir says where mkbundle keeps what it can fetch or build again.
package cachedir

import (
	"errors"
	"os"
	"path/filepath"
)

// Path returns the named part of the cache, which may not exist yet.
func Path(part string) (string, error) {
	if root := os.Getenv("MKBUNDLE_CACHE"); root != "" {
		return filepath.Join(root, part), nil
	}
	root, err := os.UserCacheDir()
	if err != nil {
		return "", errors.New("there is no cache folder; set HOME or MKBUNDLE_CACHE")
	}
	return filepath.Join(root, "mkbundle", part), nil
}
