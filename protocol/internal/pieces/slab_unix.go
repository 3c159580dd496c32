//go:build unix

package pieces

import "syscall"

func mapSlab() []byte {
	slab, err := syscall.Mmap(-1, 0, slabBytes, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return make([]byte, slabBytes) // The process may not grow, but its heap may have room.
	}
	return slab
}

func unmapSlab(slab []byte) { _ = syscall.Munmap(slab) } // It refuses one from the heap.
