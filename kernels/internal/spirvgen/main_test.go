package main

import (
	"testing"

	"mkbundle/kernels/vulkan"
)

const shaders = "../../vulkan"

func TestSPIRVIsOfTheseSources(t *testing.T) {
	if digest, err := digestOf(shaders); err != nil || digest != vulkan.Digest {
		t.Errorf("the GLSL has changed; run make generate (%v)", err)
	}
}
