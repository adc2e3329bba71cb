package convert

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"mkbundle/internal/gguf"
	"mkbundle/internal/sniff"
)

// Field numbers of SentencePiece's protocol buffer, by message.
const (
	modelPiece, modelTrainer, modelNormalizer = 1, 2, 3
	pieceText, pieceScore, pieceType          = 1, 2, 3
	trainerAlgorithm                          = 3
	normalizerRules, normalizerAddsSpace      = 2, 3

	algorithmBPE = 2
)

var errDamagedMessage = errors.New("the file is truncated or damaged; download it again")

// describeSentencePiece reads a tokenizer.model.
func describeSentencePiece(data []byte, v *vocabulary, metadata gguf.Metadata) error {
	if len(data) < 3 || data[0] != modelPiece<<3|wireBytes || data[2] != pieceText<<3|wireBytes {
		return sniff.Mistake(data, "SentencePiece")
	}
	var trainer, normalizer message
	var id int
	err := eachField(data, func(number uint64, f field) (err error) {
		switch number {
		case modelPiece:
			err = addPiece(v, id, f.bytes)
			id++
		case modelTrainer:
			trainer, err = parseMessage(f.bytes)
		case modelNormalizer:
			normalizer, err = parseMessage(f.bytes)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case trainer == nil: // It follows the pieces.
		return errDamagedMessage
	case trainer[trainerAlgorithm].number != algorithmBPE:
		return errors.New("only SentencePiece's BPE tokenizers are supported, and this is a unigram or other kind")
	case len(normalizer[normalizerRules].bytes) > 0:
		return errors.New("the tokenizer's Unicode normalization rules are not supported")
	}
	metadata[tokenizerPrefix+"model"], metadata[tokenizerPrefix+"pre"] = "llama", "default"
	if addsSpace, given := normalizer[normalizerAddsSpace]; given && addsSpace.number == 0 {
		metadata[tokenizerPrefix+"add_space_prefix"] = false
	}
	return nil
}

func addPiece(v *vocabulary, id int, data []byte) error {
	piece, err := parseMessage(data)
	if err != nil {
		return err
	}
	if !v.holds(id) {
		return fmt.Errorf("it has more tokens than the model's %d; is this another model's tokenizer?", len(v.tokens))
	}
	kind := int32(normalToken)
	// User-defined pieces stay normal, as in llama.cpp, unless they are added tokens.
	switch given := piece[pieceType].number; given {
	case unknownToken, controlToken, unusedToken, byteToken:
		kind = int32(given)
	}
	v.set(id, string(piece[pieceText].bytes), kind, math.Float32frombits(uint32(piece[pieceScore].number)))
	return nil
}

// The protocol buffer wire format is all that this file needs of protobuf: the
// library would add megabytes to every bundle.
const (
	wireVarint  = 0
	wireBytes   = 2
	wireFixed32 = 5
)

type field struct {
	number uint64 // of a varint or a fixed32
	bytes  []byte
}

// message holds the last value of each field.
type message map[uint64]field

func parseMessage(data []byte) (message, error) {
	m := message{}
	return m, eachField(data, func(number uint64, f field) error {
		m[number] = f
		return nil
	})
}

func eachField(data []byte, visit func(number uint64, f field) error) error {
	for len(data) > 0 {
		tag, tagBytes := binary.Uvarint(data)
		if tagBytes <= 0 {
			return errDamagedMessage
		}
		data = data[tagBytes:]
		var f field
		switch value, n := binary.Uvarint(data); {
		case tag&7 == wireVarint && n > 0:
			f.number, data = value, data[n:]
		case tag&7 == wireBytes && n > 0 && value <= uint64(len(data)-n):
			f.bytes, data = data[n:][:value], data[n:][value:]
		case tag&7 == wireFixed32 && len(data) >= 4:
			f.number, data = uint64(binary.LittleEndian.Uint32(data)), data[4:]
		default:
			return errDamagedMessage
		}
		if err := visit(tag>>3, f); err != nil {
			return err
		}
	}
	return nil
}
