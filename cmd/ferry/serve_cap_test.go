package main

import (
	"testing"
	"testing/fstest"
)

func TestMemoryCapIsTheLeastOfTheLimits(t *testing.T) {
	root := fstest.MapFS{}
	for _, step := range []struct {
		file, text string
		want       int64
	}{
		{"proc/self/limits", "Max file size   7    7   bytes\nMax data size   unlimited   unlimited   bytes\n", noCap},
		{"sys/fs/cgroup/memory.max", "4000\n", 4000},
		{"proc/self/cgroup", "1:name=x:/other\n0::/system.slice/ferry.service\n", 4000},
		{"sys/fs/cgroup/system.slice/ferry.service/memory.max", "max\n", 4000},
		{"sys/fs/cgroup/system.slice/memory.max", "3000\n", 3000},
		{"proc/self/limits", "Max data size   2000   unlimited   bytes\n", 2000},
	} {
		root[step.file] = &fstest.MapFile{Data: []byte(step.text)}
		if got := memoryCap(root); got != step.want {
			t.Errorf("with %s: got %d, want %d", step.file, got, step.want)
		}
	}
}
