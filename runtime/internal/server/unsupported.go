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
		"functions": {`[]`}, "function_call": {`"none"`, `"auto"`},
		"guided_json": nil, "guided_regex": nil, "guided_choice": nil, "guided_grammar": nil, "structured_outputs": nil,
		"image_data": {`[]`}, "audio": nil, "modalities": {`["text"]`}, "lora": {`[]`},
		"chat_template": nil, "documents": {`[]`}, "system_prompt": {`""`},
		"think": nil, "enable_thinking": nil, "reasoning_budget_message": {`""`},
	}
	ignorable = hints{"verbosity": {`"medium"`}, "web_search_options": nil, "prediction": nil, "truncate_prompt_tokens": nil}

	// chatOnly is refused where there is no template.
	chatOnly = refusals{
		"tools": {`[]`}, "tool_choice": {`"none"`, `"auto"`}, "chat_template_kwargs": {`{}`},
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
		if !o.has(name) || len(table[name]) == 0 {
			return !o.has(name)
		}
		value, _ := json.Marshal(o.value(name))
		return slices.Contains(table[name], string(value))
	})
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
