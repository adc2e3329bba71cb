package server

import (
	"crypto/sha256"
	"net/http"
	"strings"
)

// A keyring holds the API keys' hashes, so that the time of a comparison tells
// nothing about a key. An empty one admits everybody.
type keyring map[[sha256.Size]byte]bool

func newKeyring(keys []string) keyring {
	k := keyring{}
	for _, key := range keys {
		k[sha256.Sum256([]byte(key))] = true
	}
	return k
}

// check takes either header, since an SDK may send a dummy key in the other.
func (k keyring) check(header http.Header) error {
	if len(k) == 0 {
		return nil
	}
	bearer := header.Get("Authorization")
	if scheme, key, _ := strings.Cut(bearer, " "); strings.EqualFold(scheme, "Bearer") {
		bearer = strings.TrimSpace(key)
	}
	for _, key := range []string{bearer, header.Get("X-Api-Key")} {
		if key != "" && k[sha256.Sum256([]byte(key))] {
			return nil
		}
	}
	return refuse(http.StatusUnauthorized, "Invalid API Key; send one of the server's keys as 'Authorization: Bearer KEY' or 'X-Api-Key: KEY'")
}
