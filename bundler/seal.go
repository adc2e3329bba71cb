package bundler

import (
	"crypto/ed25519"
	"fmt"
)

// A seal is the archive's comment, and so the last bytes of the file. Its sum
// covers every byte before it but the weights, whose hashes are in the manifest.
type seal struct {
	sum            []byte
	key, signature []byte // nil if unsigned
}

const (
	sumLine       = "mkbundle sha256 %x\n"
	signatureLine = "ed25519 %x %x\n"
)

// frameSum hashes the places of the weights, and the pieces around them.
func frameSum(spans []span, frame pieces) []byte {
	var places []byte
	for _, s := range spans {
		places = append(places, record(s.start, s.end)...)
	}
	return append(pieces{places}, frame...).sum()
}

func newSeal(sum []byte, key ed25519.PrivateKey) seal {
	s := seal{sum: sum}
	if key != nil {
		s.key, s.signature = key.Public().(ed25519.PublicKey), ed25519.Sign(key, s.message())
	}
	return s
}

// parseSeal accepts only the one spelling that String gives.
func parseSeal(text string) (s seal, ok bool) {
	_, _ = fmt.Sscanf(text, sumLine+signatureLine, &s.sum, &s.key, &s.signature) // The comparison tells.
	if s.String() != text || s.key != nil && len(s.key) != ed25519.PublicKeySize {
		return seal{}, false
	}
	return s, true
}

// message is what is signed.
func (s seal) message() []byte { return fmt.Appendf(nil, sumLine, s.sum) }

func (s seal) String() string {
	if s.key == nil {
		return string(s.message())
	}
	return string(s.message()) + fmt.Sprintf(signatureLine, s.key, s.signature)
}
