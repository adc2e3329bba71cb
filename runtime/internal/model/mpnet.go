package model

import "math"

// mpnetReach is the distance from which all tokens share the last bucket.
const mpnetReach = 128

// mpnet is bert with T5's relative position bias, from one table for all layers.
// llama.cpp lacks it, so the GGUF layout is ours: bert's, and attn_rel_b.
func mpnet(b *builder) {
	heads, buckets := b.size("attention.head_count", required), b.size("attention.relative_buckets_count", required)
	table := b.floats("attn_rel_b.weight", heads, buckets)
	if buckets%4 != 0 || buckets > mpnetReach {
		b.fail("%d buckets of distance are not supported; it must be a multiple of 4 up to %d", buckets, mpnetReach)
	}
	var bias []float32
	for head := 0; head < heads && b.err == nil; head++ {
		for distance := -mpnetReach; distance <= mpnetReach; distance++ {
			bias = append(bias, table[distanceBucket(distance, buckets)*heads+head])
		}
	}
	bertBiased(b, bias)
}

// distanceBucket gives half of the buckets to each direction. Of those, half take
// one distance each, and the others ever more.
func distanceBucket(distance, buckets int) int {
	side, exact := buckets/2, buckets/4
	bucket := max(distance, -distance)
	if bucket > exact {
		// The small term keeps a distance on a boundary, such as 64, from rounding down.
		steps := math.Log(float64(bucket)/float64(exact))/math.Log(mpnetReach/float64(exact))*float64(exact) + 1e-9
		bucket = min(exact+int(steps), side-1)
	}
	if distance > 0 {
		bucket += side
	}
	return bucket
}
