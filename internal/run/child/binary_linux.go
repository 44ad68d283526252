package child

import "debug/elf"

// buildInfo returns what the Go linker recorded in a program, or nil. It reads the
// section itself, because debug/buildinfo cannot read the clients that conda-forge builds.
func buildInfo(path string) []byte {
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	section := file.Section(".go.buildinfo")
	if section == nil {
		return nil
	}
	data, _ := section.Data()
	return data
}
