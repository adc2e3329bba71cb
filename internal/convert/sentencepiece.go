package convert

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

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
	if len(data) < 3 || data[0] != modelPiece<<3|byte(protowire.BytesType) || data[2] != pieceText<<3|byte(protowire.BytesType) {
		return sniff.Mistake(data, "SentencePiece")
	}
	var trainer, normalizer message
	var id int
	err := eachField(data, func(number protowire.Number, f field) (err error) {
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

type field struct {
	number uint64 // of a varint or a fixed32
	bytes  []byte
}

// message holds the last value of each field.
type message map[protowire.Number]field

func parseMessage(data []byte) (message, error) {
	m := message{}
	return m, eachField(data, func(number protowire.Number, f field) error {
		m[number] = f
		return nil
	})
}

func eachField(data []byte, visit func(number protowire.Number, f field) error) error {
	for len(data) > 0 {
		number, kind, length := protowire.ConsumeField(data)
		if length < 0 {
			return errDamagedMessage
		}
		_, _, tagLength := protowire.ConsumeTag(data)
		var f field
		switch value := data[tagLength:]; kind {
		case protowire.VarintType:
			f.number, _ = protowire.ConsumeVarint(value)
		case protowire.Fixed32Type:
			bits, _ := protowire.ConsumeFixed32(value)
			f.number = uint64(bits)
		case protowire.BytesType:
			f.bytes, _ = protowire.ConsumeBytes(value)
		}
		if err := visit(number, f); err != nil {
			return err
		}
		data = data[length:]
	}
	return nil
}
