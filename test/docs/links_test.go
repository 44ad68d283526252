// Package docs_test checks the links in the manual. The tests that run its commands are in test/ship.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub leaves these out of a heading's anchor.
	punctuation = regexp.MustCompile(`[^\p{L}\p{N} _-]`)
	// Messages and comments name pages by their path in the repository.
	pageInCode = regexp.MustCompile(`\bdocs/[a-z/-]+\.md(#[a-z0-9_-]+)?`)
)

func anchors(page string) (all []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		title := strings.TrimSpace(link.ReplaceAllString(match[1], ""))
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor += fmt.Sprint("-", seen[anchor]-1)
		}
		all = append(all, anchor)
	}
	return all
}

// targets returns what a file links to inside the repository, as paths from its root.
func targets(file, content string) (all []string) {
	if strings.HasSuffix(file, ".go") {
		return pageInCode.FindAllString(content, -1)
	}
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(content, ""), ""), -1) {
		if target := match[1]; strings.HasPrefix(target, "#") {
			all = append(all, file+target)
		} else if !strings.Contains(target, ":") {
			all = append(all, path.Join(path.Dir(file), target))
		}
	}
	return all
}

func resolves(root fs.FS, target string) bool {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if !hasAnchor {
		_, err := fs.Stat(root, file)
		return err == nil
	}
	page, err := fs.ReadFile(root, file)
	return err == nil && slices.Contains(anchors(string(page)), anchor)
}

func brokenLinks(t *testing.T, root fs.FS) (broken []string) {
	err := fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".tools", "dist", "testdata"}, entry.Name()):
			return fs.SkipDir
		case path.Ext(file) != ".md" && path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		content, err := fs.ReadFile(root, file)
		for _, target := range targets(file, string(content)) {
			if !resolves(root, target) {
				broken = append(broken, file+" -> "+target)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return broken
}

func TestEveryLinkResolves(t *testing.T) {
	for _, broken := range brokenLinks(t, os.DirFS("../..")) {
		t.Error(broken)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	got := brokenLinks(t, fstest.MapFS{
		"README.md": {Data: []byte("[a](docs/a.md#1-run-and-wrap) [b](docs/a.md#comment) [c](docs/b.md) `[d](code)` [e](https://example.com)")},
		"docs/a.md": {Data: []byte("## 1. `run`, and wrap\n```sh\n# comment\n```\n[f](#gone) [g](../README.md)")},
		"main.go":   {Data: []byte("// See docs/a.md and docs/c.md.")},
	})
	want := []string{"README.md -> docs/a.md#comment", "README.md -> docs/b.md", "docs/a.md -> docs/a.md#gone", "main.go -> docs/c.md"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
