package child

import (
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	adoptsOrphans          = false
	signalsOrphanedCommand = false
)

func ownExecutable() (string, error) { return os.Executable() }

func becomeKeeper() *syscall.SysProcAttr { return nil }

func keepPipesOpen() {}

func showAs(string) {}

func outputSocket(int) string { return "" }

// programName returns a process's argv[0], or "".
func programName(pid int) string {
	_, name := programOf(pid)
	return name
}

// programFile returns the path of the file that a process runs, or "".
func programFile(pid int) string {
	file, _ := programOf(pid)
	return file
}

func programOf(pid int) (file, name string) {
	// The answer is a count of four bytes, the program's path, padding, and the arguments.
	args, _ := unix.SysctlRaw("kern.procargs2", pid)
	file, rest, _ := strings.Cut(string(args[min(4, len(args)):]), "\x00")
	name, _, _ = strings.Cut(strings.TrimLeft(rest, "\x00"), "\x00")
	return file, name
}

func listProcesses() []process {
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	var all []process
	for i := range infos {
		if p, alive := fromKernel(&infos[i]); alive {
			all = append(all, p)
		}
	}
	return all
}

func findProcess(pid int) (p process, alive bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return process{}, false
	}
	return fromKernel(info)
}

func fromKernel(info *unix.KinfoProc) (p process, alive bool) {
	const zombie = 5 // SZOMB in sys/proc.h
	return process{
		identity: identity{pid: int(info.Proc.P_pid), start: info.Proc.P_starttime.Nano()},
		parent:   int(info.Eproc.Ppid),
		group:    int(info.Eproc.Pgid),
		name:     unix.ByteSliceToString(info.Proc.P_comm[:]),
		ignored:  uint64(info.Proc.P_sigignore),
	}, info.Proc.P_stat != zombie
}
