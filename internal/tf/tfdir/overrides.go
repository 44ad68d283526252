package tfdir

import (
	"bytes"
	"maps"
	"os"
	"strings"

	"github.com/mattn/go-shellwords"
	"github.com/zclconf/go-cty/cty"
)

// readOverrides reads -backend-config items. A file is looked for in each of dirs.
func (d *directory) readOverrides(items []string, from layer, at place, dirs ...string) (settings, error) {
	merged := settings{}
	for _, item := range items {
		var (
			read settings
			err  error
		)
		if name, value, isPair := strings.Cut(item, "="); isPair {
			read, err = d.budget.readPair(strings.TrimSpace(name), value, from, at)
		} else if item != "" {
			read, err = d.readOverrideFile(item, from, at, dirs)
		}
		if err != nil {
			return nil, err
		}
		maps.Copy(merged, read)
	}
	return merged, nil
}

// readPair takes a string, number or boolean literally, and anything else as HCL.
func (b *budget) readPair(name, text string, from layer, at place) (settings, error) {
	if err := checkName(name, from, at); err != nil {
		return nil, err
	}
	value := cty.StringVal(text)
	if want := argumentTypes[name]; !want.IsPrimitiveType() {
		expr, err := b.parseExpression(text, at)
		if err == nil {
			value, err = b.constant(expr)
		}
		if err != nil {
			return nil, at.problem("%s must be %s; keep the shell from removing the quotes", name, describe(want))
		}
	}
	pair := newSetting(name, value, from, at)
	return settings{name: pair}, pair.err
}

func (d *directory) readOverrideFile(name string, from layer, at place, dirs []string) (settings, error) {
	path, err := d.env.locate(name, at, dirs)
	if err != nil {
		return nil, err
	}
	src, err := readText(path)
	if err != nil {
		return nil, err
	}
	return d.parseOverrides(path, src, from)
}

func (d *directory) parseOverrides(path string, src []byte, from layer) (settings, error) {
	body, err := d.budget.parse(path, src, isJSON(path) || bytes.HasPrefix(bytes.TrimSpace(src), []byte("{")))
	if err != nil {
		return nil, err
	}
	attributes, err := attributesOf(body, path)
	if err != nil {
		return nil, err
	}
	return attributeSettings(attributes, from, constantScope(d.budget))
}

// locate finds the one file that name means in dirs.
func (e environment) locate(name string, at place, dirs []string) (string, error) {
	var (
		found     string
		foundInfo os.FileInfo
	)
	for _, dir := range dirs {
		path := e.resolvePath(dir, name)
		info, err := os.Stat(path)
		switch {
		case os.IsNotExist(err):
		case err != nil:
			return "", unreadable(path, err)
		case found == "":
			found, foundInfo = path, info
		case !os.SameFile(info, foundInfo):
			return "", at.problem("%s could be %s or %s; give an absolute path", name, found, path)
		}
	}
	if found != "" {
		return found, nil
	}
	if end := strings.IndexAny(name, ": "); end > 0 && argumentTypes[name[:end]] != cty.NilType {
		return "", at.problem("the equals sign is missing; write %s=VALUE", name[:end])
	}
	return "", at.problem("there is no file %s; give a file or NAME=VALUE", e.resolvePath(dirs[0], name))
}

// initArguments is what the options of init say about the backend.
type initArguments struct {
	backend settings
	// variables holds the -var and -var-file options in order.
	variables []option
}

type option struct {
	name, value string
	at          place
}

// environmentArguments reads the options that the environment adds to init.
func environmentArguments(dir *directory) (initArguments, error) {
	var args initArguments
	for _, name := range []string{"TF_CLI_ARGS_init", "TF_CLI_ARGS"} {
		if err := args.addLine(dir.env.get(name), place{file: name}, dir); err != nil {
			return initArguments{}, err
		}
	}
	return args, nil
}

func (a *initArguments) addLine(line string, at place, dir *directory) error {
	if !strings.Contains(line, "-backend-config") && !strings.Contains(line, "-var") {
		return nil
	}
	words, err := new(shellwords.Parser).Parse(line)
	if err != nil {
		return at.problem("cannot be split into words; check its quotes")
	}
	return a.add(words, at, dir)
}

func (a *initArguments) add(words []string, at place, dir *directory) error {
	var items []string
	for i := 0; i < len(words); i++ {
		flag, value, hasValue := strings.Cut(words[i], "=")
		name := strings.TrimLeft(flag, "-")
		if name == flag || name != "backend-config" && name != "var" && name != "var-file" {
			continue
		}
		if !hasValue {
			if i++; i == len(words) {
				return at.problem("%s has no value; give it one", flag)
			}
			value = words[i]
		}
		if name == "backend-config" {
			items = append(items, value)
		} else {
			a.variables = append(a.variables, option{name, value, at})
		}
	}
	read, err := dir.readOverrides(items, fromEnvironment, at, dir.path)
	a.backend = overlay(a.backend, read)
	return err
}
