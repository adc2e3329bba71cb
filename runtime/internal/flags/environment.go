package flags

import (
	"fmt"
	"strings"
)

// environmentFlags maps llama.cpp's LLAMA_ARG_ variables to flags. MODEL is not
// among them: set for another program, it would replace a bundle's weights.
var environmentFlags = map[string]string{
	"THREADS": "-t", "CTX_SIZE": "-c", "UBATCH": "-ub", "CACHE_TYPE_K": "-ctk", "CACHE_TYPE_V": "-ctv",
	"N_GPU_LAYERS": "-ngl", "MAIN_GPU": "-mg", "TENSOR_SPLIT": "-ts", "CPU_MOE": "-cmoe", "N_CPU_MOE": "-ncmoe",

	"N_PREDICT": "--n-predict", "TEMPERATURE": "--temp", "TOP_K": "--top-k", "TOP_P": "--top-p", "MIN_P": "--min-p",
	"REPEAT_PENALTY": "--repeat-penalty", "PRESENCE_PENALTY": "--presence-penalty", "FREQUENCY_PENALTY": "--frequency-penalty",
	"CHAT_TEMPLATE": "--chat-template", "CHAT_TEMPLATE_FILE": "--chat-template-file", "CHAT_TEMPLATE_KWARGS": "--chat-template-kwargs",
	"REASONING": "--reasoning", "REASONING_EFFORT": "--reasoning-effort",

	"HOST": "--host", "PORT": "--port", "N_PARALLEL": "-np", "ALIAS": "--alias", "API_PREFIX": "--api-prefix",
	"API_KEY_FILE": "--api-key-file", "SSL_KEY_FILE": "--ssl-key-file", "SSL_CERT_FILE": "--ssl-cert-file",
	"CORS_ORIGINS": "--cors-origins", "TIMEOUT": "--timeout",
	"MODELS_MAX": "--models-max",
	"EMBEDDINGS": "--embeddings", "RERANKING": "--reranking", "POOLING": "--pooling",
}

// applyEnvironment takes entries of the form NAME=VALUE. An empty value counts as unset.
func (o *Options) applyEnvironment(environment []string) error {
	for _, entry := range environment {
		variable, value, _ := strings.Cut(entry, "=")
		name, isOurs := strings.CutPrefix(variable, "LLAMA_ARG_")
		spelling, known := environmentFlags[name]
		if !isOurs || !known || value == "" {
			continue
		}
		if _, err := o.apply([]argument{{spelling: spelling, value: value}}, nil); err != nil {
			return fmt.Errorf("in %s, %w", variable, err)
		}
	}
	return nil
}
