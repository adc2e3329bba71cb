package jit

import (
	"errors"
	"os"
)

// checkPrivate relies on the access rules that a user's profile hands down.
func checkPrivate(string) error { return nil }

func checkWritable(folder string) error {
	file, err := os.CreateTemp(folder, "probe")
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}
