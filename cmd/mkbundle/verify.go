package main

import (
	"crypto/ed25519"
	"fmt"

	"github.com/spf13/pflag"

	"mkbundle/bundler"
	"mkbundle/internal/progress"
)

func verifyFlags(keyFile *string) *pflag.FlagSet {
	flags := newFlags("verify")
	flags.StringVar(keyFile, "key", "", "require a signature by the Ed25519 public key in the PEM `FILE`")
	return flags
}

func verify(arguments []string) error {
	var keyFile string
	path, err := oneBundle(verifyFlags(&keyFile), arguments)
	if err != nil {
		return err
	}
	var key ed25519.PublicKey
	if keyFile != "" {
		if key, err = readPublicKey(keyFile); err != nil {
			return err
		}
	}
	bundle, err := bundler.Open(path)
	if err != nil {
		return err
	}
	defer bundle.Close()
	ctx, stop := interruptible()
	defer stop()
	if err := bundle.Verify(ctx, key); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	verdict := "is intact, and not signed"
	if key != nil {
		verdict = "is intact, and signed with the key in " + keyFile
	} else if bundle.Signer != nil {
		verdict = "is intact. It is signed; to learn by whom, give --key"
	}
	if bundle.Authenticode && bundle.Signer == nil {
		verdict = "is intact. Its only signature is Authenticode's, which is for Windows to check"
	} else if bundle.Authenticode {
		verdict += ". It has an Authenticode signature too, which is for Windows to check"
	}
	_, err = fmt.Println(progress.Printable(path + " " + verdict))
	return err
}
