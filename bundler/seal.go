package bundler

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"hash"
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

// newFrameHash starts a seal's sum with the places of the weights. The bytes around them follow.
func newFrameHash(spans []span) hash.Hash {
	sum := sha256.New()
	for _, s := range spans {
		sum.Write(record(s.start, s.end))
	}
	return sum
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
