package server

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/model"
)

const (
	maxTexts        = 2048    // of one request, as at OpenAI
	maxAnswerFloats = 1 << 24 // numbers in one answer
	euclidean       = 2
)

// An embedding says where a route has its texts, and what it does unless the request says otherwise.
type embedding struct {
	field    string
	norm     int // as engine.Normalize takes it
	truncate bool
}

// usualEmbedding is that of OpenAI's and llama.cpp's routes, which take each other's field.
func usualEmbedding(body *object) embedding {
	if body.has("content") && !body.has("input") {
		return embedding{field: "content", norm: euclidean}
	}
	return embedding{field: "input", norm: euclidean}
}

// embedForOpenAI answers in OpenAI's shape.
func embedForOpenAI(m *Model, body *object, out *response) error {
	if m.Engine.Embeds() && m.Engine.Pooling() == model.NoPooling {
		return invalid("OpenAI's API has one vector for a text, and --pooling none gives one for each token; use /embeddings")
	}
	inBase64 := body.oneOf("encoding_format", "float", "base64", "") == "base64"
	embeddings, err := m.embed(body, usualEmbedding(body), out)
	if err != nil {
		return err
	}
	data := make([]fields, len(embeddings))
	for i, vectors := range embeddings {
		if data[i] = (fields{"object": "embedding", "index": i, "embedding": vectors[0]}); inBase64 {
			data[i]["embedding"] = deferred(func() any { return encodeFloats(vectors[0]) })
		}
	}
	return out.send(fields{"object": "list", "model": m.Name, "data": data, "usage": promptUsage(out.usage)})
}

// embedForLlamaCpp answers with a list of vectors for each text.
func embedForLlamaCpp(m *Model, body *object, out *response) error {
	embeddings, err := m.embed(body, usualEmbedding(body), out)
	if err != nil {
		return err
	}
	return out.send(nestedEmbeddings(embeddings))
}

// embedForLlamafile gives a lone vector the flat shape that LangChain requires.
// Several have llama.cpp's shape, except for LlamaIndex, which requires llamafile's.
func embedForLlamafile(m *Model, body *object, out *response) error {
	// The two shapes exclude each other, and LlamaIndex does not name itself: it is
	// known by its HTTP library, and by sending a list and nothing else.
	llamaIndex := strings.HasPrefix(out.request.UserAgent(), "python-httpx/") && len(body.fields) == 1 && body.has("content") && !body.isText("content")
	embeddings, err := m.embed(body, usualEmbedding(body), out)
	if err != nil {
		return err
	}
	if m.Engine.Pooling() == model.NoPooling || len(embeddings) > 1 && !llamaIndex {
		return out.send(nestedEmbeddings(embeddings))
	}
	answer := fields{}
	if len(embeddings) == 1 {
		answer["embedding"] = embeddings[0][0]
	}
	if llamaIndex {
		results := make([]fields, len(embeddings))
		for i, vectors := range embeddings {
			results[i] = fields{"embedding": vectors[0]}
		}
		answer["results"] = results
	}
	return out.send(answer)
}

func nestedEmbeddings(embeddings [][][]float32) []fields {
	list := make([]fields, len(embeddings))
	for i, vectors := range embeddings {
		list[i] = fields{"index": i, "embedding": vectors}
	}
	return list
}

// embed returns the vectors of each text of a body: one, or without pooling one for each token.
func (m *Model) embed(body *object, e embedding, out *response) ([][][]float32, error) {
	if m.capability() != "embedding" {
		return nil, unable("this model is running for %s; serve an embedding model with --embedding", m.capability())
	}
	width, pooled := m.Engine.Width(), m.Engine.Pooling() != model.NoPooling
	dimensions, norm := width, e.norm
	body.integer("embd_normalize", &norm, -1)
	if body.integer("dimensions", &dimensions, 1); dimensions > width {
		body.reject("dimensions", "is %d, but the model's vectors have %d", dimensions, width)
	}
	texts, err := m.readTextsToEmbed(body, e)
	if err != nil {
		return nil, err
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

// foreignTokens explains the commonest cause of token ids that the model does not have.
const foreignTokens = "; LangChain's OpenAIEmbeddings sends the ids of OpenAI's tokenizer, which give wrong vectors here, unless it has check_embedding_ctx_length=False"

func (m *Model) readTextsToEmbed(body *object, e embedding) (texts []engine.Text, err error) {
	cut := m.readTruncation(body, e.truncate)
	if isEmptyArray(body.fields[e.field]) {
		body.reject(e.field, "must have at least one text")
	}
	reader := m.promptReader(body, e.field, foreignTokens)
	reader.prefix = m.readPrefix(body)
	prompts, vectors := reader.prompts(maxTexts), 0
	if body.err != nil {
		return nil, body.err
	}
	for i, tokens := range prompts {
		name := e.field
		if len(prompts) > 1 {
			name = fmt.Sprintf("%s[%d]", name, i)
		}
		tokens = cut.cutText(m.Tokenizer, tokens)
		if err := m.checkLength(name, "", tokens); err != nil {
			return nil, err
		}
		texts = append(texts, engine.Text{Tokens: tokens})
		if vectors++; m.Engine.Pooling() == model.NoPooling {
			vectors += len(tokens) - 1
		}
	}
	if floats := vectors * m.Engine.Width(); floats > maxAnswerFloats {
		body.reject(e.field, "would give %d numbers; the limit is %d, so send fewer texts at a time", floats, maxAnswerFloats)
	}
	return texts, body.err
}

// readPrefix returns the model's prompt for the kind of text. Text Embeddings Inference
// names it. Cohere's and Voyage's input_type is a hint, which clients send to any model.
func (m *Model) readPrefix(body *object) string {
	prompts, name := m.Tokenizer.Prompts(), body.optionalText("prompt_name")
	if kind := strings.TrimPrefix(body.optionalText("input_type"), "search_"); name == "" {
		if prefix, err := prompts.Named(strings.Replace(kind, "passage", "document", 1)); err == nil {
			return prefix
		}
	}
	prefix, err := prompts.Named(name)
	if err != nil {
		body.reject("prompt_name", "cannot be used: %v", err)
	}
	return prefix
}

func (m *Model) runTexts(texts []engine.Text, out *response) ([][]float32, error) {
	const textBytes, floatBytes = 512, 4
	tokens, bytes, vectors := 0, 0, len(texts)
	for _, text := range texts {
		tokens, bytes = tokens+len(text.Tokens), bytes+textBytes+cap(text.Tokens)*promptTokenBytes
	}
	if m.Engine.Pooling() == model.NoPooling {
		vectors = tokens
	}
	if err := out.account.hold(bytes + vectors*m.Engine.Width()*floatBytes); err != nil {
		return nil, err
	}
	out.prepared()
	results, err := m.Engine.Embed(out.ctx, texts)
	if err != nil {
		return nil, err
	}
	out.usage.prompt = tokens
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
