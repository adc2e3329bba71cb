package vulkan

import (
	"errors"
	"slices"
	"sync"
	"time"
	"unsafe"

	"mkbundle/internal/gpu/driver"
	shaders "mkbundle/kernels/vulkan"
)

// Options adjust how a GPU is used.
type Options struct {
	// Cache, unless empty, is the folder in which pipelines are kept.
	Cache string
	// Fresh compiles them again, whatever it has.
	Fresh bool
	// NoMatrices leaves cooperative matrices unused.
	NoMatrices bool
	// Dot uses integer dot products even where the driver does not call them fast.
	Dot bool
}

// submission is how long the work of one submission is planned to take. amdgpu and
// Windows reset a GPU after two seconds, and a desktop stutters long before. The plan
// may be off fivefold, and still keep under a quarter of a second.
const submission = 50 * time.Millisecond

// A logical device is what a Device and its forks share.
type logical struct {
	*GPU
	handle handle
	family uint32
	// queues has one for forks too, if the family has two.
	queues    []*queue
	pipelines pipelines
	// onDevice is sorted by address, and onHost by where each is mapped.
	onDevice, onHost allocations
	codebooks        driver.Address
}

type queue struct {
	sync.Mutex
	handle handle
}

// A Device is an open GPU with one stream of commands.
type Device struct {
	*logical
	stream
	forked bool
}

// Open starts using the GPU.
func (g *GPU) Open(o Options) (*Device, error) {
	l, err := g.openLogical(o)
	if err != nil {
		return nil, err
	}
	d := &Device{logical: l}
	if err = d.open(l, l.queues[0]); err == nil {
		err = d.uploadCodebooks()
	}
	if err != nil {
		_ = d.Close() // the first failure says more
		return nil, err
	}
	return d, nil
}

// chooseFamily prefers queues that only compute, which leave the desktop's own free.
func (g *GPU) chooseFamily() (family, queues uint32) {
	const graphics, compute = 1, 2
	var families [16]struct {
		abilities, queues uint32
		_                 [4]uint32
	}
	count := uint32(len(families))
	g.do("vkGetPhysicalDeviceQueueFamilyProperties", g.physical, uintptr(pointer(&count)), uintptr(pointer(&families)))
	for i, f := range families[:count] {
		if f.abilities&compute != 0 && (queues == 0 || f.abilities&graphics == 0 && families[family].abilities&graphics != 0) {
			family, queues = uint32(i), f.queues
		}
	}
	return family, queues
}

// An extension is one that has a feature to enable.
type extension struct {
	name     string
	features []feature
}

func (g *GPU) openLogical(o Options, extensions ...extension) (*logical, error) {
	if g.Problem != "" {
		return nil, errors.New(g.Problem)
	}
	own := *g
	own.dot = g.dot || o.Dot
	if o.NoMatrices {
		own.matrix = shaders.Matrix{}
	}
	if own.HasMatrices() {
		extensions = append(extensions, extension{matrixExtension, matrixFeatures})
	}
	if g.has(budgetExtension) {
		extensions = append(extensions, extension{name: budgetExtension})
	}
	features, names := slices.Clone(neededFeatures), []*byte{}
	for _, e := range extensions {
		features, names = append(features, e.features...), append(names, cString(e.name))
	}

	family, queues := g.chooseFamily()
	queueInfo := struct {
		words
		priorities *[2]float32
	}{words{head{kind: 2}, [4]uint32{1: family, 2: min(queues, 2)}}, &[2]float32{0.5, 0.5}}
	info := struct {
		head
		_, familyCount uint32
		families       pointer
		_              [2]uintptr
		extensionCount uint32
		extensions     **byte
		_              pointer
	}{head: head{kind: 3}, familyCount: 1, families: pointer(&queueInfo), extensionCount: uint32(len(names)), extensions: unsafe.SliceData(names)}
	heads := []*head{&info.head}
	for _, f := range features {
		enabled := &words{head: head{kind: f.kind}}
		copy(enabled.at[:f.fields], []uint32{1, 1})
		heads = append(heads, &enabled.head)
	}
	l := &logical{GPU: &own, family: family}
	var created handle
	if err := g.call("vkCreateDevice", g.physical, uintptr(chain(heads...)), 0, uintptr(pointer(&created))); err != nil {
		return nil, err
	}
	l.handle = created
	for i := range min(queues, 2) {
		q := &queue{}
		g.do("vkGetDeviceQueue", l.handle, uintptr(family), uintptr(i), uintptr(pointer(&q.handle)))
		l.queues = append(l.queues, q)
	}
	if err := l.openPipelines(o); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// create makes an object of a kind, such as "Fence".
func (l *logical) create(kind string, info pointer) (object handle, err error) {
	err = l.call("vkCreate"+kind, l.handle, uintptr(info), 0, uintptr(pointer(&object)))
	return object, err
}

// destroy takes a null object too.
func (l *logical) destroy(kind string, object handle) { l.do("vkDestroy"+kind, l.handle, object, 0) }

func (l *logical) close() {
	l.closePipelines()
	l.do("vkDestroyDevice", l.handle, 0)
}

func (d *Device) uploadCodebooks() (err error) {
	codebooks := shaders.Codebooks()
	bytes := unsafe.Slice((*byte)(pointer(&codebooks[0])), 4*len(codebooks))
	if d.codebooks, err = d.Allocate(int64(len(bytes))); err != nil {
		return err
	}
	return errors.Join(d.write(d.codebooks, bytes), d.Synchronize())
}

// Properties describes the GPU.
func (d *Device) Properties() driver.Properties { return d.GPU.Properties }

// Traits returns those of Vulkan.
func (d *Device) Traits() driver.Traits {
	return driver.Traits{
		Backend: "vulkan", Emulated: d.Software, Graphs: true, Specialized: true, Refines: true,
		WidestPanel: shaders.WidestPanel, WidestTensorHead: d.widestTensorHead(),
		LargestAllocation: d.largestAllocation, CarveOutFirst: true, Submission: submission,
	}
}

// Fork returns the same GPU with a stream of its own.
func (d *Device) Fork() (driver.Device, error) {
	fork := &Device{logical: d.logical, forked: true}
	if err := fork.open(d.logical, d.queues[len(d.queues)-1]); err != nil {
		_ = fork.Close() // the first failure says more
		return nil, err
	}
	return fork, nil
}

// Close releases the stream, and unless it is a fork's, the GPU.
func (d *Device) Close() error {
	err := d.stream.close()
	if !d.forked {
		d.release(d.onDevice.remove(uintptr(d.codebooks)))
		d.logical.close()
	}
	return err
}
