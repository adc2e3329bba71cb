package convert

import (
	"slices"
	"strings"
)

// qwen3RerankTemplate is the prompt of Qwen3-Reranker's model card, with its default instruction.
const qwen3RerankTemplate = "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct provided. " +
	"Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n" +
	"<|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that answer the query\n" +
	"<Query>: {query}\n<Document>: {document}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"

// isQwen3Reranker goes by the name, since its files are those of a model that chats.
func (b *builder) isQwen3Reranker(names ...string) bool {
	return b.family.name == "qwen3" && strings.Contains(strings.ToLower(strings.Join(names, " ")), "reranker")
}

// classifyByYesAndNo keeps of the output matrix only the rows of those two words.
func (b *builder) classifyByYesAndNo() {
	tokens, _ := b.metadata.Strings(tokenizerPrefix + "tokens")
	rows := []int{slices.Index(tokens, "yes"), slices.Index(tokens, "no")}
	if slices.Contains(rows, -1) {
		b.fail(`the reranker's vocabulary lacks "yes" or "no"`)
	}
	named := func(name string) int {
		return slices.IndexFunc(b.tensors, func(t tensor) bool { return t.Name == name })
	}
	head := b.tensors[named(embeddingTensor)]
	if i := named(outputTensor); i >= 0 {
		head = b.tensors[i]
		b.tensors = slices.Delete(b.tensors, i, i+1)
	}
	head.Name, head.Shape = "cls.output.weight", []int{int(b.Width), len(rows)}
	head.traits = traits{exact: true, sourceRow: func(row int) int { return rows[row] }}
	b.tensors = append(b.tensors, head)
	b.set("pooling_type", rankPooling)
	b.set("classifier.output_labels", []string{"yes", "no"})
	b.metadata[templateKey+".rerank"] = qwen3RerankTemplate
}
