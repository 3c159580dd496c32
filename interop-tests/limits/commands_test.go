//go:build interop

package limits

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

var configLimits = []limit{
	{"file", "", 8 << 20, 8<<20 + 1, "8 MiB", func(c *client, n int) string {
		return c.check("ferry.yaml", strings.Repeat("\n", n%64)+strings.Repeat("#"+text(62)+"\n", n/64))
	}},
	{"XML levels", "", 64, 65, "64 levels", func(c *client, n int) string {
		return c.checkXML(strings.Repeat("<bean>", n-1) + strings.Repeat("</bean>", n-1))
	}},
	// No key takes values that deep, so those within the limit are read and found wrong.
	{"YAML levels", "", 64, 65, "64 levels", func(c *client, n int) string {
		refusal := c.check("ferry.yaml", "name: "+strings.Repeat("[", n)+strings.Repeat("]", n))
		return verdict(strings.Contains(refusal, "name"), refusal)
	}},
	{"YAML values", "", 149_990, 150_001, "150000", func(c *client, n int) string { return c.checkGroups(n) }},
	{"YAML values that fill a file", "", 1000, 4<<20 - 100, "150000", func(c *client, n int) string { return c.checkGroups(n) }},
	{"YAML values in aliases", "", 140_000, 151_000, "150000", func(c *client, n int) string {
		return c.check("ferry.yaml", "users:\n- {name: u, password: p, groups: &g ["+strings.Repeat("g,", 1000)+"]}\n"+
			each(n/1000-1, "- {name: u%d, password: p, groups: *g}\n"))
	}},
	// These are the most that the count of punctuation lets through to the parser.
	{"YAML keys with no values", "", 100_000, 299_990, "150000", func(c *client, n int) string {
		refusal := c.check("ferry.yaml", "name: {"+strings.Repeat("a,", n)+"}")
		return verdict(strings.Contains(refusal, "expected a single value"), refusal)
	}},
	{"entries of lists", "", 30_000, 30_001, "30000", func(c *client, n int) string {
		return c.check("ferry.yaml", "policies:\n"+each(n, "- {queue: q%d}\n"))
	}},
	{"XML policies", "", 30_000, 30_001, "30000", func(c *client, n int) string {
		entries := each(n, `<policyEntry queue="q%d" memoryLimit="1mb" producerFlowControl="true"/>`)
		return c.check("activemq.xml", harness.XML("<destinationPolicy><policyMap><policyEntries>"+entries+"</policyEntries></policyMap></destinationPolicy>"))
	}},
	{"destinations of policies", "", 30_000, 30_002, "30000", func(c *client, n int) string {
		return c.check("ferry.yaml", "policies:\n"+each(n/2, "- {queue: 'a%d,b%[1]d'}\n"))
	}},
	{"lines of a properties file", "", 149_990, 150_001, "150000", func(c *client, n int) string {
		return c.checkXML(fmt.Sprintf("<property-placeholder location=%q/>", c.write("a.properties", each(n, "a%d=b\n"))))
	}},
	{"properties files", "", 1000, 1001, "1000 files", func(c *client, n int) string {
		return c.checkXML(fmt.Sprintf("<property-placeholder location=%q/>", strings.Repeat(c.write("a.properties", "a=b")+",", n)))
	}},
	{"certificate patterns", "", 100_000, 100_100, "100000 steps", func(c *client, n int) string {
		return c.check("ferry.yaml", "users:\n"+each(n/100, "- {name: u%d, certificates: ['/"+text(100)+"/']}\n"))
	}},
	{"secrets", "", 8 << 20, 8<<20 + 64, "8 MiB", func(c *client, n int) string {
		return c.check("ferry.yaml", "users:\n"+each(64, "- {name: u%d, password: {file: '"+c.write("secret", text(n/64))+"'}}\n"))
	}},
	{"XML values", "", 149_990, 150_001, "150000", func(c *client, n int) string {
		return c.checkXML("<bean>" + strings.Repeat("<value/>", n) + "</bean>")
	}},
	{"XML imports", "", 32, 33, "32 files", func(c *client, n int) string {
		var imports string
		for range n {
			imports += fmt.Sprintf("<import resource=%q/>", c.write("beans.xml", "<beans/>"))
		}
		c.checkXML(imports)
		return verdict(!strings.Contains(c.output, "is not read"), c.output)
	}},
	{"XML attributes", "", 256, 257, "256 attributes", func(c *client, n int) string { return c.checkXML("<bean" + each(n, ` a%d=""`) + "/>") }},
	{"XML element name", "", 256, 257, "256 bytes", func(c *client, n int) string { return c.checkXML("<" + strings.Repeat("a", n) + "/>") }},
	{"value with placeholders", "", 64 << 10, 64<<10 + 1, "64 KiB", func(c *client, n int) string { return c.checkPassword("${a:x}" + text(n-1)) }},
	{"placeholders", "", 256, 257, "256 placeholders", func(c *client, n int) string { return c.checkPassword(strings.Repeat("${a:x}", n)) }},
	{"forwarding targets", "", 10_000, 10_001, "10000", func(c *client, n int) string {
		return c.check("ferry.yaml", "composites:\n"+each(n, "- {queue: from%[1]d, forwardTo: to%[1]d}\n"))
	}},
	{"hashed password", "", 72, 73, "at most 72", func(c *client, n int) string { return c.run(text(n), "passwd") }},
	{"table prefix", "", 32, 33, "up to 32", func(c *client, n int) string {
		return c.check("ferry.yaml", "store: {kind: jdbc, tablePrefix: "+text(n)+"}")
	}},
	{"bridge window", "", 32767, 32768, "32767", func(c *client, n int) string {
		return c.check("ferry.yaml", fmt.Sprintf("bridges: [{name: b, direction: pull, url: 'stomp://%s', local: a, remote: b, window: %d}]", c.broker.STOMP, n))
	}},
}

var full = flag.Bool("full", false, "also meet the limits that take thousands of connections, and run ferry bench at its limits")

func benchLimits() []limit {
	clients, lanes := 500, 5000
	if *full {
		clients, lanes = 10_000, 100_000
	}
	flagged := func(name string, others ...any) func(*client, int) string {
		return func(c *client, n int) string { return c.bench(n, append(others, name, n)...) }
	}
	return []limit{
		{"bench body", "", 64 << 20, 64<<20 + 1, "67108864", func(c *client, n int) string { return c.bench(2, "--size", n) }},
		{"bench producers", "", clients, 10_001, "10000", flagged("--producers")},
		{"bench consumers", "", clients, 10_001, "10000", flagged("--consumers")},
		{"bench confirmations", "", 10_000, 10_001, "10000", flagged("--confirms")},
		// A broker with the most of them has no room under the cap for its metrics.
		{"bench destinations", "store: {kind: memory}", lanes * 2 / 5, 100_001, "100000", flagged("--destinations", "--consumers", 2)},
		{"bench selectors", "", lanes, 100_001, "100000", flagged("--selectors", "--consumers", 2, "--topic")},
		// The broker's own limit on a transaction takes under half a million messages.
		{"bench transaction", "", 1_000_000, 1_000_001, "1000000", func(c *client, n int) string { return c.bench(n/10, "--transaction", n) }},
	}
}

// TestRanges has the limits that size no work, and so have no tenth.
func TestRanges(t *testing.T) {
	t.Parallel()
	c := start(t, "")
	yaml := func(format string) func(int) string {
		return func(n int) string { return c.check("ferry.yaml", fmt.Sprintf(format, n)) }
	}
	cost := yaml("users: [{name: u, password: '$2a$%02d$" + text(53) + "'}]")
	for _, r := range []struct {
		accepted, refused int
		reason            string
		try               func(n int) string
	}{
		{4, 3, "4 to 15", cost},
		{15, 16, "4 to 15", cost},
		{1000, 999, "1s", yaml("store: {kind: jdbc, lease: %dms}")},
		{4, 3, "taken as 4", func(n int) string {
			refusal := yaml("store: {kind: jdbc, poolSize: %d}")(n)
			return verdict(refusal == "" && !strings.Contains(c.output, "taken as"), c.output)
		}},
		{16, 15, "16", func(n int) string { return c.bench(1, "--size", n) }},
	} {
		if within, past := r.try(r.accepted), r.try(r.refused); within != "" || !strings.Contains(past, r.reason) {
			t.Errorf("%d was answered with %q, and %d with %q; want %q", r.accepted, within, r.refused, past, r.reason)
		}
	}
}

// run runs a command under the cap, and returns its output if it fails. What it costs takes the place of what the broker does.
func (c *client) run(input string, args ...string) string {
	cmd := harness.Command("sh", append(append(capped[1:], harness.Binary(c)), args...)...)
	cmd.Stdin, cmd.Dir = strings.NewReader(input), c.TempDir()
	p := harness.Spawn(c, cmd)
	status := p.Wait()
	// Its peak would be this process's, which a child inherits. The pages that it has touched are its own.
	usage := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	c.spent = cost{float64(usage.Minflt) * float64(os.Getpagesize()), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()}
	c.output = p.Log()
	return verdict(status == 0, fmt.Sprintf("status %d: %s", status, c.output))
}

func (c *client) write(name, content string) (path string) {
	path = filepath.Join(c.TempDir(), name)
	harness.Must(c, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (c *client) check(name, content string) string {
	return c.run("", "check", c.write(name, content))
}

func (c *client) checkGroups(n int) string {
	return c.check("ferry.yaml", "users: [{name: u, password: p, groups: ["+strings.Repeat("g,", n)+"]}]")
}

func (c *client) checkXML(beans string) string {
	return c.check("activemq.xml", "<beans><broker/>"+beans+"</beans>")
}

func (c *client) checkPassword(password string) string {
	return c.check("activemq.xml", harness.XML(`<plugins><simpleAuthenticationPlugin><users><authenticationUser username="u" password="`+
		password+`"/></users></simpleAuthenticationPlugin></plugins>`))
}

func (c *client) bench(count int, flags ...any) string {
	args := []string{"bench", "--url", "stomp://" + c.broker.STOMP, "--persistent=false", "--timeout", "1m", "--size", "16", "--count", fmt.Sprint(count)}
	for _, word := range flags {
		args = append(args, fmt.Sprint(word))
	}
	return c.run("", args...)
}

// each joins n copies of format, with their number in them.
func each(n int, format string) string {
	var all strings.Builder
	for i := range n {
		fmt.Fprintf(&all, format, i)
	}
	return all.String()
}
