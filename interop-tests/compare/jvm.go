//go:build compare && linux

package compare

import (
	"archive/zip"
	"embed"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"text/template"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
	"github.com/ferrymq/ferry/storage/storetest/loopback"
)

//go:embed activemq.xml artemis.xml
var templates embed.FS

func (b installer) render(name, file string, data any) {
	var text strings.Builder
	harness.Must(b.t, template.Must(template.ParseFS(templates, name)).Execute(&text, data))
	harness.Must(b.t, errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text.String()), 0o600)))
}

// javaCommand prepares a JVM with the libraries of these folders of clients/.
func javaCommand(t *testing.T, folders []string, args ...string) *exec.Cmd {
	return harness.Command(harness.Need(t, "java"), append(harness.FullSpeedJavaFlags(t, folders...), args...)...)
}

// prepareJVM gives a broker its addresses and its command.
func (b installer) prepareJVM(at site, folder string, args ...string) {
	b.stomp, b.amqp = loopback.FreeAddr(b.t), loopback.FreeAddr(b.t)
	if at.openWire {
		b.openWire = loopback.FreeAddr(b.t)
	}
	b.runtime = " on " + b.firstLine("java", "--version")
	b.command = func() *exec.Cmd {
		cmd := javaCommand(b.t, []string{folder}, append([]string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=error"}, args...)...)
		cmd.Dir = at.Dir
		return cmd
	}
}

// prepareActiveMQ gives it the heap of Apache's start script. skipMetadataUpdate makes it sync with fdatasync.
func (b installer) prepareActiveMQ(at site) {
	b.prepareJVM(at, "activemq6", "-Xms64M", "-Xmx2G", "-Dorg.apache.activemq.kahaDB.files.skipMetadataUpdate=true",
		"org.apache.activemq.console.command.ShellCommand", "start", "xbean:file:activemq.xml")
	stomp := "stomp://" + b.stomp
	switch {
	case at.noDelay:
		stomp += "?transport.tcpNoDelay=true"
	case at.nio:
		stomp = "stomp+nio://" + b.stomp
	case at.tls:
		stomp = "stomp+ssl://" + b.secure
		store, err := pkcs12.Modern.Encode(at.Keys.PrivateKey, at.Keys.Leaf, nil, "password")
		harness.Must(b.t, err)
		harness.Must(b.t, os.WriteFile(filepath.Join(at.Dir, "keys.p12"), store, 0o600))
	}
	connectors := []string{stomp, "amqp://" + b.amqp + "?transport.transformer=native"}
	if at.openWire {
		connectors = append(connectors, "tcp://"+b.openWire)
	}
	b.render("activemq.xml", filepath.Join(at.Dir, "activemq.xml"), map[string]any{"Keys": at.Keys, "Database": at.Database, "Connectors": connectors})
}

// prepareArtemis gives it the flags of the start script that its create command writes, with the fixed heap that its manual advises.
func (b installer) prepareArtemis(at site) {
	libraries := "-Djava.library.path=" + at.Dir
	b.unpackJournalLibrary(at.Dir)
	if b.journalTimeout == "" {
		calibrate := javaCommand(b.t, []string{"artemis"}, libraries, harness.ClientPath(b.t, "artemis", "Calibrate.java"), at.Dir)
		var output strings.Builder
		calibrate.Stdout = &output
		if harness.Spawn(b.t, calibrate).Wait() != 0 {
			b.t.Fatal("Artemis could not time the disk")
		}
		b.journalTimeout = strings.TrimSpace(output.String())
	}
	b.prepareJVM(at, "artemis", libraries, "-Xms2G", "-Xmx2G", "-XX:+UseG1GC", "-XX:+UseStringDeduplication", "-XX:AutoBoxCacheMax=20000",
		"--add-opens", "java.base/jdk.internal.misc=ALL-UNNAMED", "org.apache.activemq.artemis.core.server.embedded.Main", at.Dir)
	b.runtime += ", with a journal-buffer-timeout of " + b.journalTimeout + " ns"
	b.render("artemis.xml", filepath.Join(at.Dir, "etc", "broker.xml"), map[string]any{
		"Dir": at.Dir, "Timeout": b.journalTimeout, "Streaming": at.nagle, "STOMP": b.stomp, "AMQP": b.amqp, "OpenWire": b.openWire,
	})
}

// unpackJournalLibrary takes the code of Artemis's ASYNCIO journal out of its jar.
func (b installer) unpackJournalLibrary(dir string) {
	const library = "libartemis-native-64.so"
	jars, _ := filepath.Glob(harness.ClientPath(b.t, "artemis", "lib", "activemq-artemis-native-*.jar")) // the pattern is sound
	if len(jars) != 1 || runtime.GOARCH != "amd64" {
		b.t.Fatalf("Artemis's journal needs amd64, and one native jar that make compare fetches: found %v", jars)
	}
	jar, err := zip.OpenReader(jars[0])
	harness.Must(b.t, err)
	code, err := fs.ReadFile(jar, "lib/linux-x86_64/"+library)
	harness.Must(b.t, errors.Join(err, jar.Close(), os.WriteFile(filepath.Join(dir, library), code, 0o700)))
}
