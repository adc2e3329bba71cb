package convert

const apertusDefaults = `{"max_position_embeddings":65536, "rms_norm_eps":1e-5, "hidden_act":"xielu",
	"rope_parameters":{"rope_type":"llama3", "factor":8, "original_max_position_embeddings":8192}, "rope_theta":12e6}`

func apertus(b *builder) {
	b.requireActivation(b.Activation, "xielu")
	b.beginDecoder()
	b.describeUnusualHeadWidth()
	b.llamaRope()
	activation := map[string][]origin{}
	for _, l := range b.layers("layers") {
		l.module("attn_norm", "attention_layernorm", traits{}, b.Width)
		l.attention(traits{})
		l.headNorms(traits{})
		l.module("ffn_norm", "feedforward_layernorm", traits{}, b.Width)
		l.mlp("", "mlp.", ungated, b.FeedForward)
		for _, name := range []string{"alpha_n", "alpha_p"} {
			activation[name] = append(activation[name], l.take(l.from+"mlp.act_fn."+name, 1))
		}
		for _, name := range []string{"beta", "eps"} {
			activation[name] = append(activation[name], l.take(l.from+"mlp.act_fn."+name))
		}
	}
	b.endDecoder(traits{})
	for _, name := range sortedKeys(activation) {
		b.metadata["xielu."+name] = b.readScalars(activation[name])
	}
}

// readScalars is for tensors that GGUF has in its header. Their shards are fetched early.
func (b *builder) readScalars(scalars []origin) []float32 {
	values := make([]float32, len(scalars))
	for i, scalar := range scalars {
		if b.err != nil {
			return nil
		}
		if err := b.readScalar(scalar, values[i:][:1]); err != nil {
			b.fail("tensor %s: %w", scalar.name, err)
		}
	}
	return values
}

func (b *builder) readScalar(scalar origin, value []float32) error {
	if err := scalar.shard.fetch(b.files.ctx); err != nil {
		return err
	}
	file, err := scalar.shard.open()
	if err != nil {
		return err
	}
	defer file.Close()
	scalar.view = file
	if err := scalar.readValues(value, 0); err != nil {
		return err
	}
	return checkRange(value, scalar.kind)
}
