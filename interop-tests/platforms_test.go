//go:build interop

package interop

import (
	"bytes"
	"cmp"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ferrymq/ferry/interop-tests/internal/harness"
)

// To compile the standard library and SQLite for another platform takes minutes. This
// takes seconds, since of ferry's dependencies it checks only the declarations.
func TestSourceTypeChecksOnEveryPlatformOfDist(t *testing.T) {
	makefile, err := os.ReadFile(filepath.Join(harness.Root(t), "Makefile"))
	harness.Must(t, err)
	platforms := regexp.MustCompile(`(?m)^PLATFORMS \?= (\S.*)$`).FindSubmatch(makefile)
	if platforms == nil {
		t.Fatal("the Makefile names no PLATFORMS")
	}
	for platform := range strings.FieldsSeq(string(platforms[1])) {
		t.Run(platform, func(t *testing.T) {
			system, arch, _ := strings.Cut(platform, "/")
			checked, positions := map[string]*types.Package{"unsafe": types.Unsafe}, token.NewFileSet()
			for _, p := range listPackages(t, system, arch) {
				if p.checked = checked; checked[p.ImportPath] == nil {
					p.check(t, positions, arch)
				}
			}
		})
	}
}

// listedPackage is what go list says of a package.
type listedPackage struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	Module          struct{ Main bool }

	checked map[string]*types.Package
}

// listPackages returns the packages of the binary, each after those that it imports.
func listPackages(t *testing.T, system, arch string) (packages []listedPackage) {
	var complaint strings.Builder
	list := harness.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,Module", "./cmd/ferry")
	list.Dir, list.Stderr, list.Env = harness.Root(t), &complaint, append(list.Env, "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
	listing, err := list.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &complaint)
	}
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		var p listedPackage
		harness.Must(t, decoder.Decode(&p))
		packages = append(packages, p)
	}
	return packages
}

func (p listedPackage) check(t *testing.T, positions *token.FileSet, arch string) {
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		harness.Must(t, err)
		files = append(files, file)
	}
	config := types.Config{Importer: p, Sizes: types.SizesFor("gc", arch), IgnoreFuncBodies: !p.Module.Main}
	result, err := config.Check(p.ImportPath, positions, files, nil)
	harness.Must(t, err)
	p.checked[p.ImportPath] = result
}

// Import makes p a types.Importer.
func (p listedPackage) Import(path string) (*types.Package, error) {
	return p.checked[cmp.Or(p.ImportMap[path], path)], nil
}
