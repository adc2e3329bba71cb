//go:build agents && linux

package agents

import (
	"fmt"
	"strings"
	"testing"

	"mkbundle/e2e/internal/harness"
)

// The script runs commands, gives a summary when it is asked for one, and then runs one more.
const (
	task     = "Count, as the script says."
	finished = "The script is finished."
	summary  = "SUMMARY-OF-WORK"
	resumed  = "resumed-after-compaction"

	steps = 12 // calls, each of which prints 5 KB
)

// Like Qwen3.5's, the template refuses a late system message.
const scriptTemplate = `
{%- if tools %}<|im_start|>tools{{ tools|tojson }}<|im_end|>{% endif %}
{%- set ns = namespace(results=0, compacted=false) %}
{%- for m in messages %}
	{{- raise_exception('a late system message') if m.role == 'system' and not loop.first }}
	{{- '<|im_start|>' + m.role + '\n' }}
	{%- if m.tool_calls %}<cue{{ ns.results }}>{% endif %}
	{{- m.content }}
	{%- for c in m.tool_calls or [] %}<tool_call>{{ c.function|tojson }}</tool_call>{% endfor %}<|im_end|>
	{%- set ns.results = ns.results + (m.role == 'tool') %}
	{%- set ns.compacted = ns.compacted or '` + summary + `' in m.content %}
{%- endfor %}
{%- set last = messages[-1] %}
{{- '<|im_start|>assistant\n' }}
{%- if not tools or not ns.compacted and last.role == 'user' and 'summar' in last.content|lower and '` + task + `' not in last.content %}<summarize>
{%- elif ns.compacted and '` + resumed + `' not in last.content %}<resume>
{%- elif ns.compacted or ns.results >= calls %}<finish>
{%- else %}<cue{{ ns.results }}>
{%- endif %}`

// scriptedModel writes a model that runs commands through call.
func scriptedModel(t *testing.T, call func(command string) string) string {
	t.Helper()
	replies := map[string]string{"<finish>": finished, "<summarize>": "<summary>" + summary + "</summary>", "<resume>": call("echo " + resumed)}
	for i := range steps {
		replies[fmt.Sprintf("<cue%d>", i)] = call(fmt.Sprintf("seq %d000 %[1]d833", 10+i))
	}
	return harness.ScriptedModel(t, strings.TrimSpace(scriptTemplate), replies)
}
