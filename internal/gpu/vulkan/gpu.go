package vulkan

import (
	"fmt"
	"math"
	"slices"

	"mkbundle/internal/gpu/driver"
	shaders "mkbundle/kernels/vulkan"
)

// A GPU is a physical device, as one driver presents it.
type GPU struct {
	driver.Properties
	// ID finds it again in another process.
	ID string
	// Vendor is the maker's number on the PCI bus.
	Vendor uint32
	// Driver is the driver's name and version.
	Driver string
	// Software is set for a driver that computes on the CPU.
	Software bool
	// Problem says why the shaders cannot run on it, or is empty.
	Problem string

	*functions
	physical        handle
	driverID        uint32
	uuid, cacheUUID [16]byte
	extensions      []string
	heaps           heaps
	// The subgroup sizes that a pipeline can ask for.
	narrowest, widest uint32
	dot               bool
	// matrix is zero without cooperative matrices that the shaders can use.
	matrix            shaders.Matrix
	largestAllocation int64
}

const (
	amd, intel      = 0x1002, 0x8086
	computeStage    = 0x20
	matrixExtension = "VK_KHR_cooperative_matrix"
	budgetExtension = "VK_EXT_memory_budget"
)

// coreProperties is VkPhysicalDeviceProperties2.
type coreProperties struct {
	head
	version, _, vendor, _, deviceType uint32
	name                              [256]byte
	cacheUUID                         [16]byte
	_                                 [220]byte
	sharedBytes                       uint32
	_                                 [3]uint32
	threads                           uint32
	_                                 [292]byte
}

func describe(f *functions, physical handle) *GPU {
	const integratedType, cpuType = 1, 4
	core := coreProperties{head: head{kind: 1000059001}}
	f.do("vkGetPhysicalDeviceProperties2", physical, uintptr(pointer(&core)))
	g := &GPU{functions: f, physical: physical, Vendor: core.vendor, Software: core.deviceType == cpuType, cacheUUID: core.cacheUUID}
	g.Name, g.Integrated = goString(core.name[:]), core.deviceType == integratedType || g.Software
	type extension struct {
		name [256]byte
		_    uint32
	}
	extensions, _ := list(f, "vkEnumerateDeviceExtensionProperties", extension{}, physical, 0) // none is needed
	for _, e := range extensions {
		g.extensions = append(g.extensions, goString(e.name[:]))
	}
	if bus := g.extra("VK_EXT_pci_bus_info", 1000212000); bus != nil {
		g.PCI = fmt.Sprintf("%04x:%02x:%02x.%x", bus[0], bus[1], bus[2], bus[3])
	}
	switch {
	case core.version < version13:
		g.Problem = fmt.Sprintf("its driver has Vulkan %d.%d, and the shaders need 1.3; update the driver", core.version>>22&127, core.version>>12&1023)
	case core.sharedBytes < shaders.SharedBytes || core.threads < shaders.MostThreads:
		g.Problem = "its workgroups are too small for the shaders"
	default:
		g.Problem = g.readProperties()
	}
	return g
}

// HasMatrices reports whether the shaders can use cooperative matrices.
func (g *GPU) HasMatrices() bool { return g.matrix.M != 0 }

// widestTensorHead is zero on Intel, where attend_tensor overflows the registers.
func (g *GPU) widestTensorHead() int {
	if g.Vendor == intel || !g.HasMatrices() {
		return 0
	}
	return shaders.WidestTensorHead
}

// Arithmetic says how the shaders multiply on this GPU.
func (g *GPU) Arithmetic() string {
	text := fmt.Sprintf("subgroups of %d, bytes multiplied as floats", g.narrowest)
	if g.dot {
		text = fmt.Sprintf("subgroups of %d, integer dot products", g.narrowest)
	}
	if m := g.matrix; g.HasMatrices() {
		text += fmt.Sprintf(", cooperative matrices of %dx%dx%d", m.M, m.N, m.K)
	}
	return text
}

func (g *GPU) has(extension string) bool { return slices.Contains(g.extensions, extension) }

// extra returns the fields of an extension's properties, or nil.
func (g *GPU) extra(extension string, kind uint32) []uint32 {
	if !g.has(extension) {
		return nil
	}
	core, extra := coreProperties{head: head{kind: 1000059001}}, struct {
		head
		at [16]uint32
	}{head: head{kind: kind}}
	g.do("vkGetPhysicalDeviceProperties2", g.physical, uintptr(chain(&core.head, &extra.head)))
	return extra.at[:]
}

// readProperties reads what Vulkan 1.3 tells, and returns any problem.
func (g *GPU) readProperties() string {
	core, sizes := coreProperties{head: head{kind: 1000059001}}, words{head: head{kind: 1000225000}}
	basics := struct {
		head
		uuid                               [16]byte
		_                                  [8]uint32
		_, subgroupStages, subgroupActions uint32
		_                                  [6]uint32
		largestAllocation                  uint64
	}{head: head{kind: 50}}
	identity := struct {
		head
		id            uint32
		name, version [256]byte
		_             uint32
	}{head: head{kind: 1000196000}}
	dots := struct {
		head
		_                         [4]uint32
		packedSigned, packedMixed uint32
		_                         [24]uint32
	}{head: head{kind: 1000280001}}
	buffers := struct {
		head
		largest uint64
	}{head: head{kind: 1000413001}}
	g.do("vkGetPhysicalDeviceProperties2", g.physical, uintptr(chain(&core.head, &sizes.head, &basics.head, &identity.head, &dots.head, &buffers.head)))

	g.uuid, g.driverID, g.ID = basics.uuid, identity.id, fmt.Sprintf("%x-%d-%s", basics.uuid, identity.id, g.PCI)
	g.Driver = goString(identity.name[:]) + " " + goString(identity.version[:])
	g.dot, g.Processors = dots.packedSigned != 0, g.processors()
	// The shaders' offsets have 32 bits.
	g.largestAllocation = int64(min(basics.largestAllocation, buffers.largest, math.MaxUint32))
	g.heaps = g.readHeaps()
	_, g.Total = g.budget(g.heaps.own)

	const basicAndShuffle = 0x11
	g.narrowest, g.widest = sizes.at[0], sizes.at[1]
	fixed := g.narrowest == g.widest || sizes.at[3]&computeStage != 0
	if !fixed || g.narrowest < shaders.SmallestSubgroup || g.narrowest > shaders.LargestSubgroup ||
		basics.subgroupStages&computeStage == 0 || basics.subgroupActions&basicAndShuffle != basicAndShuffle {
		return "its subgroups do not suit the shaders"
	}
	for _, f := range neededFeatures {
		if !g.supports(f) {
			return "its driver lacks " + f.name
		}
	}
	// Drivers also offer matrices that they emulate, or that overflow the registers: Intel's
	// before Xe2, which still has subgroups of 8, and AMD's before RDNA 3, which brought mixed dot products.
	if weak := g.Vendor == intel && g.narrowest == 8 || g.Vendor == amd && dots.packedMixed == 0; !weak {
		g.matrix = g.chooseMatrix()
	}
	return ""
}

// processors counts compute units or their like. Core Vulkan does not tell, so it may be a guess.
func (g *GPU) processors() int {
	if cores := g.extra("VK_AMD_shader_core_properties2", 1000227000); cores != nil && cores[1] > 0 {
		return int(cores[1])
	}
	if cores := g.extra("VK_NV_shader_sm_builtins", 1000154001); cores != nil && cores[0] > 0 {
		return int(cores[0])
	}
	if g.Integrated {
		return 8
	}
	return 32
}

// A feature is the first fields of a struct of features.
type feature struct {
	name   string
	kind   uint32
	fields int
}

var (
	neededFeatures = []feature{
		{"bufferDeviceAddress", 1000257000, 1}, {"storageBuffer8BitAccess", 1000177000, 1}, {"storageBuffer16BitAccess", 1000083000, 1},
		{"shaderIntegerDotProduct", 1000280000, 1}, {"computeFullSubgroups", 1000225002, 2}, {"maintenance4", 1000413000, 1},
	}
	matrixFeatures = []feature{{"cooperativeMatrix", 1000506000, 1}, {"shaderFloat16", 1000082000, 1}, {"vulkanMemoryModel", 1000211000, 1}}
)

func (g *GPU) supports(f feature) bool {
	core, offered := struct {
		head
		_ [55]uint32
	}{head: head{kind: 1000059000}}, words{head: head{kind: f.kind}}
	g.do("vkGetPhysicalDeviceFeatures2", g.physical, uintptr(chain(&core.head, &offered.head)))
	return !slices.Contains(offered.at[:f.fields], 0)
}

// chooseMatrix returns the largest product of halves into floats that the shaders can use.
func (g *GPU) chooseMatrix() (best shaders.Matrix) {
	const half, float, subgroupScope = 0, 1, 3
	if !g.has(matrixExtension) || slices.ContainsFunc(matrixFeatures, func(f feature) bool { return !g.supports(f) }) {
		return best
	}
	type offer struct {
		head
		shape            shaders.Matrix
		types            [4]uint32
		saturates, scope uint32
	}
	offers, _ := list(g.functions, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR", offer{head: head{kind: 1000506001}}, g.physical) // they are optional
	for _, o := range offers {
		m := o.shape
		if o.types == [4]uint32{half, half, float, float} && o.saturates == 0 && o.scope == subgroupScope &&
			m.Fits(g.narrowest) && m.M*m.N*m.K > best.M*best.N*best.K {
			best = m
		}
	}
	return best
}
