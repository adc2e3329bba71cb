package main

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
)

// readPrivateKey reads PKCS #8, which OpenSSL writes.
func readPrivateKey(path string) (ed25519.PrivateKey, error) {
	return readKey[ed25519.PrivateKey](path, x509.ParsePKCS8PrivateKey,
		"an unencrypted Ed25519 private key in PEM form; make one with `openssl genpkey -algorithm ed25519 -out key.pem`")
}

// readPublicKey reads a SubjectPublicKeyInfo, which OpenSSL writes.
func readPublicKey(path string) (ed25519.PublicKey, error) {
	return readKey[ed25519.PublicKey](path, x509.ParsePKIXPublicKey,
		"an Ed25519 public key in PEM form; get one with `openssl pkey -in key.pem -pubout -out public.pem`")
}

func readKey[Key ~[]byte](path string, parse func([]byte) (any, error), want string) (Key, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := parse(block.Bytes) // Any failure gets the same advice.
		if key, ok := parsed.(Key); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s is not %s", path, want)
}

// showKey returns the middle line of the key's PEM file, or "" for no key.
func showKey(key ed25519.PublicKey) string {
	if key == nil {
		return ""
	}
	encoded, _ := x509.MarshalPKIXPublicKey(key) // It fails only for other types.
	return base64.StdEncoding.EncodeToString(encoded)
}
