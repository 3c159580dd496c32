//go:build !unix

package pieces

func mapSlab() []byte { return make([]byte, slabBytes) }

func unmapSlab([]byte) {}
