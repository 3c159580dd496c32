package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func BenchmarkLoad(b *testing.B) {
	for _, c := range []struct{ name, text string }{
		{"one key", "name: a"},
		{"every policy key", everyPolicyKey},
		{"10,000 policies", "policies:\n" + numbered("- {queue: q%d, cursor: vm}\n", 10_000)},
		{"10,000 users", "users:\n" + numbered("- {name: u%d, password: p}\n", 10_000)},
		{"20,000 unknown keys by alias", "policies: [&a {" + numbered("k%d: 1, ", 100) + "}" + strings.Repeat(", *a", 199) + "]"},
		{"a long key by alias", "policies: [&a {? " + strings.Repeat("k", 100_000) + ": 1}" + strings.Repeat(", *a", 100) + "]"},
		{"10,000 routes", "composites:\n" + numbered("- {queue: q%d, forwardTo: t%[1]d}\n", 10_000)},
		{"1,000 routes beside 100 virtual topics", "virtualTopics: [" + numbered("v%d, ", 100) + "]\ncomposites:\n" +
			numbered("- {queue: q%d, forwardTo: /topic/t%[1]d}\n", 1000)},
		{"20,000 unknown attributes by reference", withBeans(entries(strings.Repeat(`<ref bean="p"/>`, 100)),
			`<policyEntry id="p" queue="a" `+numbered(`unknownAttribute%d="1" `, 200)+`/>`)},
		{"1,000 policy entries", entries(numbered(`<policyEntry queue="q%d" memoryLimit="1mb"/>`, 1000))},
	} {
		b.Run(c.name, func(b *testing.B) {
			name := "ferry.yaml"
			if strings.HasPrefix(c.text, "<") {
				name = "activemq.xml"
			}
			sources := Sources{File: filepath.Join(writeFiles(b, map[string]string{name: c.text}), name)}
			b.ReportAllocs()
			for b.Loop() {
				Load(sources)
			}
		})
	}
}
