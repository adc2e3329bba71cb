package server

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
)

const (
	maxTexts        = 2048    // of one request, as at OpenAI
	maxAnswerFloats = 1 << 24 // numbers in one answer
	euclidean       = 2
)

// embedForOpenAI answers in OpenAI's shape.
func embedForOpenAI(m *Model, body *object, out *response) error {
	if m.Engine.Embeds() && m.Engine.Pooling() == model.NoPooling {
		return invalid("OpenAI's API has one vector for a text, and --pooling none gives one for each token; use /embeddings")
	}
	inBase64 := body.oneOf("encoding_format", "float", "base64", "") == "base64"
	embeddings, err := m.embed(body, out)
	if err != nil {
		return err
	}
	data := make([]fields, len(embeddings))
	for i, vectors := range embeddings {
		if data[i] = (fields{"object": "embedding", "index": i, "embedding": vectors[0]}); inBase64 {
			data[i]["embedding"] = encodeFloats(vectors[0])
		}
	}
	return out.send(fields{"object": "list", "model": m.Name, "data": data, "usage": promptUsage(out.usage)})
}

// embedForLlamaCpp answers with a list of vectors for each text.
func embedForLlamaCpp(m *Model, body *object, out *response) error {
	embeddings, err := m.embed(body, out)
	if err != nil {
		return err
	}
	return out.send(nestedEmbeddings(embeddings))
}

// embedForLlamafile gives a lone vector the flat shape that LangChain requires.
func embedForLlamafile(m *Model, body *object, out *response) error {
	embeddings, err := m.embed(body, out)
	if err != nil {
		return err
	}
	if len(embeddings) == 1 && m.Engine.Pooling() != model.NoPooling {
		return out.send(fields{"embedding": embeddings[0][0]})
	}
	return out.send(nestedEmbeddings(embeddings))
}

func nestedEmbeddings(embeddings [][][]float32) []fields {
	list := make([]fields, len(embeddings))
	for i, vectors := range embeddings {
		list[i] = fields{"index": i, "embedding": vectors}
	}
	return list
}

// embed returns the vectors of each text of a body: one, or without pooling one for each token.
func (m *Model) embed(body *object, out *response) ([][][]float32, error) {
	if m.capability() != "embedding" {
		return nil, unable("this model is running for %s; serve an embedding model with --embedding", m.capability())
	}
	width, pooled := m.Engine.Width(), m.Engine.Pooling() != model.NoPooling
	dimensions, norm := width, euclidean
	body.integer("embd_normalize", &norm, -1)
	if body.integer("dimensions", &dimensions, 1); dimensions > width {
		body.reject("dimensions", "is %d, but the model's vectors have %d", dimensions, width)
	}
	texts := m.readTextsToEmbed(body)
	if body.err != nil {
		return nil, body.err
	}
	results, err := m.runTexts(texts, out)
	embeddings := make([][][]float32, len(results))
	for i, result := range results {
		for vector := range slices.Chunk(result, width) {
			if vector = vector[:dimensions]; pooled {
				engine.Normalize(vector, norm)
			}
			embeddings[i] = append(embeddings[i], vector)
		}
	}
	return embeddings, err
}

func (m *Model) readTextsToEmbed(body *object) (texts []engine.Text) {
	name, vectors := "input", 0
	if body.has("content") && !body.has(name) {
		name = "content"
	}
	if list, isList := body.value(name).([]any); isList && len(list) == 0 {
		body.reject(name, "must have at least one text")
	}
	for _, tokens := range m.promptsOf(body, name, maxTexts) {
		texts = append(texts, engine.Text{Tokens: tokens})
		if vectors++; m.Engine.Pooling() == model.NoPooling {
			vectors += len(tokens) - 1
		}
	}
	if floats := vectors * m.Engine.Width(); floats > maxAnswerFloats {
		body.reject(name, "would give %d numbers; the limit is %d, so send fewer texts at a time", floats, maxAnswerFloats)
	}
	return texts
}

func (m *Model) runTexts(texts []engine.Text, out *response) ([][]float32, error) {
	out.prepared()
	results, err := m.Engine.Embed(out.ctx, texts)
	if err != nil {
		return nil, err
	}
	for _, text := range texts {
		out.usage.prompt += len(text.Tokens)
	}
	return results, nil
}

func promptUsage(u usage) fields { return fields{"prompt_tokens": u.prompt, "total_tokens": u.prompt} }

// encodeFloats returns little-endian float32s in base64.
func encodeFloats(vector []float32) string {
	data := make([]byte, 0, 4*len(vector))
	for _, x := range vector {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(x))
	}
	return base64.StdEncoding.EncodeToString(data)
}
