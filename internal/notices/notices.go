// Package notices holds the licences of the code by others that every build contains.
package notices

import _ "embed" // for go:embed

//go:generate go run ../tools/gennotices notices.txt

// Text is for people to read.
//
//go:embed notices.txt
var Text string
