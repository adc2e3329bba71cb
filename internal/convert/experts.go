package convert

const maxExperts = 1 << 12

func (b *builder) describeExperts() {
	b.check(checkSize("the number of experts", b.Experts, maxExperts))
	b.check(checkSize("num_experts_per_tok", b.ExpertsUsed, b.Experts))
	b.set("expert_count", b.Experts)
	b.set("expert_used_count", b.ExpertsUsed)
}

func (l layer) router(source string) {
	l.module("ffn_gate_inp", source, traits{exact: true}, l.Experts, l.Width)
}

// experts adds the routed experts under source, which work on rows of the given width.
// Published checkpoints mostly have them one by one. transformers 5 holds them stacked,
// with each gate above its up projection, and Qwen3-VL was published so, but transposed.
func (l layer) experts(source string, s spelling, hidden, width uint32) {
	count, source := l.Experts, l.from+source
	fused, down := source+"gate_up_proj", source+"down_proj"
	switch {
	case !l.has(down):
		if s.gate != "" {
			l.putExperts("gate", l.takeStack(source, s.gate, count, hidden, width), traits{}, hidden, width)
		}
		l.putExperts("up", l.takeStack(source, s.up, count, hidden, width), traits{}, hidden, width)
		l.putExperts("down", l.takeStack(source, s.down, count, width, hidden), traits{}, width, hidden)
	case s.gate == "":
		l.putExperts("up", l.take(source+"up_proj", count, hidden, width), traits{}, hidden, width)
		l.putExperts("down", l.take(down, count, width, hidden), traits{}, width, hidden)
	case l.hasShape(fused, count, width, 2*hidden) && l.hasShape(down, count, hidden, width):
		l.fusedExperts(l.takeTransposed(fused, count, width, 2*hidden), l.takeTransposed(down, count, hidden, width), hidden, hidden)
	default:
		l.fusedExperts(l.take(fused, count, 2*hidden, width), l.take(down, count, width, hidden), hidden, hidden)
	}
}

// fusedExperts parts gates and up projections that take turns in runs of so many rows.
func (l layer) fusedExperts(fused, down origin, hidden, run uint32) {
	l.putExperts("gate", fused, runs(0, run, 2*run), hidden, l.Width)
	l.putExperts("up", fused, runs(run, run, 2*run), hidden, l.Width)
	l.putExperts("down", down, traits{}, l.Width, hidden)
}

func (l layer) putExperts(role string, from origin, t traits, rows, columns uint32) {
	l.put(l.to+"ffn_"+role+"_exps.weight", from, t, l.Experts, rows, columns)
}

// routing is how DeepSeek and its followers choose experts.
type routing struct {
	Dense      uint32  `json:"first_k_dense_replace"`
	Shared     uint32  `json:"n_shared_experts"`
	Groups     uint32  `json:"n_group"`
	GroupsUsed uint32  `json:"topk_group"`
	Normalize  bool    `json:"norm_topk_prob"`
	Scale      float32 `json:"routed_scaling_factor"`
}

// The values of expert_gating_func.
const softmaxGating, sigmoidGating = uint32(1), uint32(2)

func (b *builder) describeRouting(r routing) {
	b.describeExperts()
	b.set("expert_feed_forward_length", b.ExpertWidth)
	b.set("expert_shared_count", r.Shared)
	b.set("expert_weights_scale", r.Scale)
	b.set("expert_weights_norm", r.Normalize)
	b.set("expert_group_count", max(r.Groups, 1))
	b.set("expert_group_used_count", max(r.GroupsUsed, 1))
}

// biasedRouter has a bias that only the choice of experts sees, unless it ranks by softmax.
func (l layer) biasedRouter(source string) {
	l.router(source)
	if bias := source + ".e_score_correction_bias"; l.has(l.from + bias) {
		l.add("exp_probs_b.bias", bias, traits{}, l.Experts)
	}
}

// routedFeedForward is dense in the first layers, and has shared and routed experts in the rest.
func (l layer) routedFeedForward(r routing) {
	if uint32(l.index) < r.Dense {
		l.feedForward(l.FeedForward)
		return
	}
	l.biasedRouter("mlp.gate")
	l.experts("mlp.experts.", gated, l.ExpertWidth, l.Width)
	if r.Shared > 0 {
		l.mlp("_shexp", "mlp.shared_experts.", gated, r.Shared*l.ExpertWidth)
	}
}
