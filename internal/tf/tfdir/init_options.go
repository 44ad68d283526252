package tfdir

import (
	"maps"
	"os"
	"strings"

	"github.com/mattn/go-shellwords"
	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
)

// ReadOptions reads -backend-config items, which were given at a place. A file is looked for in each of dirs.
func (s *Stack) ReadOptions(items []string, from backendargs.Layer, at eval.Place, dirs ...string) (backendargs.Settings, error) {
	merged := backendargs.Settings{}
	for _, item := range items {
		var err error
		if name, value, isPair := strings.Cut(item, "="); isPair {
			err = s.readPair(merged, strings.TrimSpace(name), value, from, at)
		} else if item != "" {
			err = s.readNamedFile(merged, item, from, at, dirs)
		}
		if err != nil {
			return nil, err
		}
	}
	return merged, nil
}

// readPair takes a string, a number or a boolean literally, and anything else as HCL.
func (s *Stack) readPair(into backendargs.Settings, name, value string, from backendargs.Layer, at eval.Place) error {
	result := eval.Result{Value: cty.StringVal(value)}
	if want := backendargs.TypeOf(name); want != cty.NilType && !want.IsPrimitiveType() {
		expr, err := s.Dir.Budget.ParseExpression(value, at)
		if err == nil {
			result = s.Dir.Budget.Constant(expr)
		}
		if err != nil || result.Err != nil {
			return at.Errorf("%s must be %s; keep the shell from removing the quotes", name, backendargs.Describe(name))
		}
	}
	if err := s.Set(into, name, result, from, at); err != nil {
		return err
	}
	if pair, isKnown := into[name]; isKnown {
		pair.IsPair = true
		into[name] = pair
	}
	return into[name].Err
}

func (s *Stack) readNamedFile(into backendargs.Settings, name string, from backendargs.Layer, at eval.Place, dirs []string) error {
	path, err := locate(s.Dir.Env, name, at, dirs)
	if err != nil {
		return err
	}
	src, err := eval.ReadText(path)
	if err != nil {
		return err
	}
	read, err := s.ParseFile(path, src, from)
	maps.Copy(into, read)
	return err
}

// ParseFile returns the arguments of a backend file.
func (s *Stack) ParseFile(path string, src []byte, from backendargs.Layer) (backendargs.Settings, error) {
	attributes, err := s.Dir.Budget.ParseAttributes(path, src)
	if err != nil {
		return nil, err
	}
	return s.Evaluate(attributes, from, nil)
}

// locate finds the one file that name means in dirs.
func locate(e eval.Env, name string, at eval.Place, dirs []string) (string, error) {
	var (
		found     string
		foundInfo os.FileInfo
	)
	for _, dir := range dirs {
		path := e.ResolvePath(dir, name)
		info, err := os.Stat(path)
		switch {
		case os.IsNotExist(err):
		case err != nil:
			return "", eval.Unreadable(path, err)
		case found == "":
			found, foundInfo = path, info
		case !os.SameFile(info, foundInfo):
			return "", at.Errorf("%s could be %s or %s; give an absolute path", name, found, path)
		}
	}
	if found != "" {
		return found, nil
	}
	if end := strings.IndexAny(name, ": "); end > 0 && backendargs.TypeOf(name[:end]) != cty.NilType {
		return "", at.Errorf("the equals sign is missing; write %s=VALUE", name[:end])
	}
	return "", at.Errorf("there is no file %s; give a file or NAME=VALUE", e.ResolvePath(dirs[0], name))
}

// readInitOptions reads the options that the environment and the unit add to init.
func (s *Stack) readInitOptions() error {
	for _, name := range []string{"TF_CLI_ARGS_init", "TF_CLI_ARGS"} {
		line, at := s.Dir.Env.Get(name), eval.Place{File: name}
		if !strings.Contains(line, "-backend-config") && !strings.Contains(line, "-var") {
			continue
		}
		words, err := new(shellwords.Parser).Parse(line)
		if err != nil {
			return at.Errorf("cannot be split into words; check its quotes")
		}
		choices := []eval.Choice{{Kind: eval.ByEnvironment, Name: name}}
		if s.Unit != nil {
			choices = s.Unit.VariableChoices(name)
		}
		if err := s.AddOptions(words, at, choices); err != nil {
			return err
		}
	}
	if s.Unit == nil {
		return nil
	}
	for _, options := range s.Unit.InitOptions() {
		if err := s.AddOptions(options.Words, s.Unit.At, options.Choices); err != nil {
			return err
		}
	}
	return nil
}

// AddOptions takes the -backend-config, -var and -var-file options among the words of init.
func (s *Stack) AddOptions(words []string, at eval.Place, choices []eval.Choice) error {
	var items []string
	for i := 0; i < len(words); i++ {
		flag, value, hasValue := strings.Cut(words[i], "=")
		name := strings.TrimLeft(flag, "-")
		if name == flag || name != "backend-config" && name != "var" && name != "var-file" {
			continue
		}
		if !hasValue {
			if i++; i == len(words) {
				return at.Errorf("%s has no value; give it one", flag)
			}
			value = words[i]
		}
		if name == "backend-config" {
			items = append(items, value)
		} else {
			s.Variables = append(s.Variables, eval.Option{IsFile: name == "var-file", Value: value, At: at, Choices: choices})
		}
	}
	read, err := s.ReadOptions(items, backendargs.FromEnvironment, at, s.Dir.Path)
	for name, setting := range read {
		setting.Choices = choices
		read[name] = setting
	}
	s.Options = backendargs.Overlay(s.Options, read)
	return err
}
