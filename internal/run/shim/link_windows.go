package shim

import "os"

const programSuffix = ".exe"

// link copies the program, since a symbolic link needs privileges on Windows.
func link(program, path string) error {
	content, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o755)
}
