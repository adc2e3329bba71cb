package llm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	"mkbundle/runtime/internal/chat"
	"mkbundle/runtime/internal/engine"
	"mkbundle/runtime/internal/grammar"
	"mkbundle/runtime/internal/loader"
	"mkbundle/runtime/internal/picture"
	"mkbundle/runtime/internal/registry"
	"mkbundle/runtime/internal/tokenizer"
)

// A Message is one turn of a conversation.
type Message struct {
	// Role is "system", "user", "assistant" or "tool".
	Role    string
	Content string
	// Images are JPEG, PNG, WebP, GIF or BMP files, for a bundle's model that sees. They come before Content.
	Images [][]byte
	// Reasoning is what an assistant's chunks had as such. Models that reason want it back in a loop of tool calls.
	Reasoning string
	// ToolCalls are those that an assistant made, and ToolCallID is the one that a tool answers.
	ToolCalls  []ToolCall
	ToolCallID string
}

// A Tool is a function that a reply may call.
type Tool struct {
	Name, Description string
	// Parameters is the JSON schema of its arguments.
	Parameters json.RawMessage
}

// A ToolCall asks the program to run a tool.
type ToolCall struct {
	ID, Name string
	// Arguments is a JSON object.
	Arguments json.RawMessage
}

// Settings are those of one reply. What is left zero is as the bundle or the model has it.
type Settings struct {
	// Model is the name of the model.
	Model     string
	MaxTokens int
	// A Temperature of zero always takes the likeliest token.
	Temperature *float64
	// With a Seed, equal requests get equal replies.
	Seed *int
	// Stop ends the reply before the first of these texts.
	Stop []string
	// Schema is a JSON schema that the reply's text must fit.
	Schema json.RawMessage
	// Tools may be called in a chat. With RequireTool one must be.
	Tools       []Tool
	RequireTool bool
}

// A Chunk is the next piece of a reply. Exactly one of its fields is set.
type Chunk struct {
	Text      string
	Reasoning string
	// A ToolCall comes whole, after all the text.
	ToolCall *ToolCall
	// Finish is set in the last chunk: "stop", or "length" if MaxTokens or the context cut the reply short.
	Finish string
}

// Chat yields the reply to a conversation as it is written. An error is the last thing
// that it yields. Leaving the loop, or the end of ctx, stops the model.
func (m *Models) Chat(ctx context.Context, messages []Message, s Settings) iter.Seq2[Chunk, error] {
	return m.reply(ctx, s, func(model *loader.Model, send func(Chunk) error) (engine.Result, error) {
		turn, err := prepare(model, messages, s)
		if err != nil {
			return engine.Result{}, err
		}
		parser := turn.NewParser()
		sendAll := func(deltas []chat.Delta) (err error) {
			for _, delta := range deltas {
				if err == nil {
					err = send(Chunk{Text: delta.Content, Reasoning: delta.Reasoning})
				}
			}
			return err
		}
		result, err := model.Engine.Generate(ctx, turn.Request(s.over(model.Defaults)), func(token engine.Token) error {
			return sendAll(parser.Add(token.Text))
		})
		if err == nil {
			err = sendAll(parser.Finish())
		}
		for _, call := range parser.Message().ToolCalls {
			if arguments := []byte(call.Arguments); err == nil && json.Valid(arguments) { // or it was cut short
				err = send(Chunk{ToolCall: &ToolCall{strings.Clone(call.ID), strings.Clone(call.Name), arguments}})
			}
		}
		return result, err
	})
}

// Complete is like Chat, but continues a text as it is, with no template. The
// spelling of a control token in the prompt stands for that token.
func (m *Models) Complete(ctx context.Context, prompt string, s Settings) iter.Seq2[Chunk, error] {
	return m.reply(ctx, s, func(model *loader.Model, send func(Chunk) error) (engine.Result, error) {
		if len(s.Tools) > 0 || s.RequireTool {
			return engine.Result{}, errors.New("only Chat can call tools")
		}
		request, format := s.over(model.Defaults), model.Config.Template.Format
		if len(s.Schema) > 0 {
			format = grammar.Source{Schema: s.Schema}
		}
		if !format.IsZero() {
			compiled, err := model.Grammars.Compile(format)
			if err != nil {
				return engine.Result{}, err
			}
			request.Constraint = compiled.Start()
		}
		request.Prompt = model.Tokenizer.Encode(prompt, tokenizer.Options{AddSpecial: true, ParseSpecial: true})
		return model.Engine.Generate(ctx, request, func(token engine.Token) error { return send(Chunk{Text: token.Text}) })
	})
}

var errLeft = errors.New("the loop has ended")

// reply makes an iterator of a function that sends a reply's chunks.
func (m *Models) reply(ctx context.Context, s Settings, write func(*loader.Model, func(Chunk) error) (engine.Result, error)) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		left := false
		send := func(c Chunk) error {
			// A token's text may lie in the mapped file, and the program may keep it for longer.
			c.Text, c.Reasoning = strings.Clone(c.Text), strings.Clone(c.Reasoning)
			if left = left || c != (Chunk{}) && !yield(c, nil); left {
				return errLeft
			}
			return nil
		}
		var result engine.Result
		err := m.use(ctx, s.Model, registry.Generate, func(model *loader.Model) (err error) {
			result, err = write(model, send)
			return err
		})
		switch {
		case left:
		case err != nil:
			yield(Chunk{}, err)
		case result.Finish == engine.FinishLength, result.Finish == engine.FinishContext:
			yield(Chunk{Finish: "length"}, nil)
		default:
			yield(Chunk{Finish: "stop"}, nil)
		}
	}
}

// over returns a model's default request with the settings that are not zero.
func (s Settings) over(r engine.Request) engine.Request {
	if s.MaxTokens != 0 {
		r.MaxTokens = s.MaxTokens
	}
	if s.Temperature != nil {
		r.Sampling.Temperature = float32(*s.Temperature)
	}
	if s.Seed != nil {
		r.Sampling.Seed = int64(*s.Seed)
	}
	if s.Stop != nil {
		r.Stop = s.Stop
	}
	return r
}

func prepare(model *loader.Model, messages []Message, s Settings) (*chat.Turn, error) {
	if model.ChatError != nil {
		return nil, fmt.Errorf("%s cannot chat: %w", model.Config.Name, model.ChatError)
	}
	if len(messages) == 0 {
		return nil, errors.New("the conversation is empty")
	}
	request := chat.Request{Format: grammar.Source{Schema: s.Schema}}
	for _, message := range messages {
		converted := chat.Message{Role: message.Role, Content: message.Content, Reasoning: message.Reasoning, ToolCallID: message.ToolCallID}
		for _, file := range message.Images {
			p, err := picture.Parse(file)
			if err != nil {
				return nil, err
			}
			converted.Parts = append(converted.Parts, chat.Part{Picture: p})
		}
		for _, call := range message.ToolCalls {
			converted.ToolCalls = append(converted.ToolCalls, chat.ToolCall{ID: call.ID, Name: call.Name, Arguments: string(call.Arguments)})
		}
		request.Messages = append(request.Messages, converted)
	}
	if s.RequireTool {
		request.ToolChoice.Mode = chat.ToolsRequired
	}
	var err error
	if request.Tools, err = encodeTools(s.Tools); err != nil {
		return nil, fmt.Errorf("the parameters of a tool: %w", err)
	}
	return model.Chat.Prepare(request.WithSystem(model.Config.System))
}

// encodeTools writes tools in the shape, and the order of keys, that models were trained on.
func encodeTools(tools []Tool) (json.RawMessage, error) {
	type function struct {
		Name        string          `json:"name"`
		Description string          `json:"description,omitempty"`
		Parameters  json.RawMessage `json:"parameters,omitempty"`
	}
	type tool struct {
		Type     string   `json:"type"`
		Function function `json:"function"`
	}
	if len(tools) == 0 {
		return nil, nil
	}
	var list []tool
	for _, t := range tools {
		list = append(list, tool{"function", function(t)})
	}
	return json.Marshal(list)
}
