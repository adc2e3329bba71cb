package server

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A field of another server that we cannot honour is either refused or left out.
// Both kinds of table list it with the values, as encoding/json writes them, at which
// it does nothing. Clients often send those. Unknown fields are ignored in silence.
type (
	// refusals are fields without which a reply would silently break what the client relies on.
	refusals map[string][]string
	// hints are fields without which a reply is still right. A header names them.
	hints map[string][]string
)

var (
	// unsupported and ignorable hold for every route that generates. Each may list more.
	unsupported = refusals{
		"image_data": {`[]`}, "audio": nil, "modalities": {`["text"]`}, "lora": {`[]`},
		"chat_template": nil, "documents": {`[]`},
	}
	ignorable = hints{
		"verbosity": {`"medium"`}, "web_search_options": nil, "prediction": nil, "truncate_prompt_tokens": nil, "system_prompt": {`""`},
		"n_keep": {`0`}, "n_discard": {`0`}, "n_cache_reuse": {`0`}, "reasoning_control": {`false`},
	}

	// chatOnly is refused where there is no template.
	chatOnly = refusals{"tools": {`[]`}, "functions": {`[]`}, "tool_choice": {`"none"`, `"auto"`}}
	// chatHints are left out there.
	chatHints = hints{
		"chat_template_kwargs": {`{}`}, "think": {`false`}, "enable_thinking": {`false`},
		"reasoning_effort": nil, "reasoning_budget_tokens": {`-1`}, "thinking_budget_tokens": {`-1`},
	}
	// rawOnly is refused where a template decides when a grammar holds.
	rawOnly = refusals{"grammar_lazy": {`false`}, "grammar_triggers": {`[]`}, "preserved_tokens": {`[]`}}
	// textOnly is refused everywhere but on /v1/completions.
	textOnly = refusals{"echo": {`false`}, "suffix": {`""`}}
	// singleReply is refused by the dialects that have no place for a second reply or for log-probabilities.
	singleReply = refusals{"n": {`1`}, "n_cmpl": {`1`}, "n_probs": {`0`}, "logprobs": {`false`}, "top_logprobs": {`0`}}
)

// checkSupport goes through the tables that hold for every route that generates.
func checkSupport(body *object) {
	unsupported.check(body)
	unsupportedSampling.check(body)
	ignorable.check(body)
	ignorableSampling.check(body)
}

func (r refusals) check(o *object) {
	for _, name := range inEffect(r, o) {
		if neutral := r[name]; len(neutral) == 0 {
			o.reject(name, "is not supported; leave it out")
		} else {
			o.reject(name, "is not supported; leave it out or set it to %s", neutral[0])
		}
	}
}

func (h hints) check(o *object) {
	for _, name := range inEffect(h, o) {
		o.ignore(o.path + name)
	}
}

// inEffect returns the listed fields that have a value other than a neutral one.
func inEffect(table map[string][]string, o *object) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(table)), func(name string) bool {
		return !o.has(name) || isAmong(o, name, table[name])
	})
}

func isAmong(o *object, name string, values []string) bool {
	const longest = 1 << 10 // no neutral value is longer, and decoding takes many times the bytes
	if len(o.fields[name]) > longest {
		return false
	}
	value, _ := json.Marshal(o.value(name))
	return slices.Contains(values, string(value))
}

const (
	ignoredHeader = "Mkbundle-Ignored"
	maxIgnored    = 32
)

// An ignoredSet names what a request had and its reply leaves out.
type ignoredSet []string

// ignore records that a field, a hosted tool or a type of content is left out.
// The name may be the client's own text.
func (o *object) ignore(name string) {
	const longest = 64
	name = url.QueryEscape(name[:min(len(name), longest)])
	if set := o.root.ignored; set != nil && len(*set) < maxIgnored && !slices.Contains(*set, name) {
		*set = append(*set, name)
	}
}

func (s ignoredSet) addTo(header http.Header) {
	if len(s) > 0 {
		header.Set(ignoredHeader, strings.Join(s, ", "))
		header.Add("Access-Control-Expose-Headers", ignoredHeader)
	}
}
