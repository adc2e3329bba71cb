package vulkan

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"unsafe"

	"mkbundle/internal/atomicfile"
	"mkbundle/internal/gpu/driver"
	shaders "mkbundle/kernels/vulkan"
)

// pushConstants is Launch of kernels/vulkan/dialect.glsl.
type pushConstants struct {
	arguments, codebooks driver.Address
	origin, grid         [4]uint32
}

// pipelines are the shaders that have been specialized so far.
type pipelines struct {
	layout, cache handle
	// file keeps the cache, after a SHA-256 of it: drivers trust what they are given.
	file string

	mutex sync.Mutex
	made  map[driver.Spec]handle
	// flags are VkPipelineCreateFlags.
	flags uint32
}

func (l *logical) openPipelines(o Options) (err error) {
	p := &l.pipelines
	p.made = map[driver.Spec]handle{}
	p.layout, err = l.create("PipelineLayout", pointer(&struct {
		head
		_      [2]uintptr
		count  uint32
		ranges *[3]uint32
	}{head: head{kind: 30}, count: 1, ranges: &[3]uint32{computeStage, 0, uint32(unsafe.Sizeof(pushConstants{}))}}))
	if err != nil {
		return err
	}
	var saved []byte
	if o.Cache != "" {
		key := sha256.Sum256(fmt.Append(nil, shaders.Digest, l.cacheUUID, l.Name, l.Driver))
		p.file = filepath.Join(o.Cache, fmt.Sprintf("pipelines-%x", key[:12]))
		// A missing or damaged file only costs time.
		if content, _ := os.ReadFile(p.file); !o.Fresh && len(content) > sha256.Size && bytes.Equal(content, sealed(content[sha256.Size:])) {
			saved = content[sha256.Size:]
		}
	}
	p.cache, err = l.create("PipelineCache", pointer(&struct {
		head
		_     uint32
		bytes int
		data  *byte
	}{head: head{kind: 17}, bytes: len(saved), data: unsafe.SliceData(saved)}))

	return err
}

func sealed(data []byte) []byte {
	sum := sha256.Sum256(data)
	return append(sum[:], data...)
}

// SavePipelines writes those that were loaded or made to the cache's folder, if there is one.
func (d *Device) SavePipelines() error {
	p := &d.pipelines
	var size int
	if err := d.call("vkGetPipelineCacheData", d.handle, p.cache, uintptr(pointer(&size)), 0); err != nil || size == 0 || p.file == "" {
		return err
	}
	data := make([]byte, size)
	if err := d.call("vkGetPipelineCacheData", d.handle, p.cache, uintptr(pointer(&size)), uintptr(pointer(&data[0]))); err != nil {
		return err
	}
	return atomicfile.Write(context.Background(), p.file, 0o600, 0, func(file *os.File) error {
		_, err := file.Write(sealed(data[:size]))
		return err
	})
}

func (l *logical) closePipelines() {
	for _, pipeline := range l.pipelines.made {
		l.destroy("Pipeline", pipeline)
	}
	l.destroy("PipelineCache", l.pipelines.cache)
	l.destroy("PipelineLayout", l.pipelines.layout)
}

// Kernel makes a pipeline, unless it has one already.
func (l *logical) Kernel(spec driver.Spec) (driver.Kernel, error) {
	p := &l.pipelines
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.made[spec] == 0 {
		pipeline, err := l.specialize(spec)
		if err != nil {
			return 0, fmt.Errorf("shader %s: %w", spec.Name, err)
		}
		p.made[spec] = pipeline
	}
	return driver.Kernel(p.made[spec]), nil
}

func (l *logical) constantsFor(spec driver.Spec, shader shaders.Shader) *shaders.Constants {
	// On Intel, wider subgroups hide more latency but have fewer registers for each thread.
	const lightSubgroup = 16
	c := &shaders.Constants{
		GroupSize: uint32(spec.Threads), Threads: uint32(spec.Threads), Subgroup: l.narrowest,
		Size: shader.Size, Types: spec.Types, Matrix: l.matrix,
	}
	if !shader.Heavy {
		c.Subgroup = min(max(lightSubgroup, l.narrowest), l.widest)
	}
	if l.dot {
		c.Dot = 1
	}
	return c
}

func (l *logical) specialize(spec driver.Spec) (pipeline handle, err error) {
	shader, err := shaders.Find(spec.Name)
	if err != nil {
		return 0, err
	}
	module, err := l.create("ShaderModule", pointer(&struct {
		head
		_     uint32
		bytes int
		code  *uint32
	}{head: head{kind: 16}, bytes: 4 * len(shader.Code), code: &shader.Code[0]}))
	if err != nil {
		return 0, err
	}
	defer l.destroy("ShaderModule", module)

	constants := l.constantsFor(spec, shader)
	type entry struct {
		id, offset uint32
		bytes      int
	}
	var entries [unsafe.Sizeof(*constants) / 4]entry
	for i := range uint32(len(entries)) {
		entries[i] = entry{i, 4 * i, 4}
	}
	specialization := struct {
		count     uint32
		entries   *entry
		bytes     uintptr
		constants *shaders.Constants
	}{uint32(len(entries)), &entries[0], unsafe.Sizeof(*constants), constants}
	const fullSubgroups = 2
	info := struct {
		head
		flags             uint32
		stage             head
		stageFlags, which uint32
		module            handle
		entryPoint        *byte
		specialization    pointer
		layout            handle
		_                 [2]uintptr
	}{
		head: head{kind: 29}, flags: l.pipelines.flags, stage: head{kind: 18}, stageFlags: fullSubgroups, which: computeStage,
		module: module, entryPoint: cString("main"), specialization: pointer(&specialization), layout: l.pipelines.layout,
	}
	if l.narrowest != l.widest {
		info.stage.next = pointer(&words{head{kind: 1000225001}, [4]uint32{constants.Subgroup}})
	}
	err = l.call("vkCreateComputePipelines", l.handle, l.pipelines.cache, 1, uintptr(pointer(&info)), 0, uintptr(pointer(&pipeline)))
	return pipeline, err
}
