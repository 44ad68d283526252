package child

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	adoptsOrphans          = true
	signalsOrphanedCommand = true
)

// ownExecutable works even after an upgrade has replaced the file.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

// becomeKeeper makes the command's orphans our children, and returns the command's attributes.
func becomeKeeper() *syscall.SysProcAttr {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	showAs("keeper")
	// A last resort only: Linux may send it once for each of our threads.
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
}

// keepPipesOpen makes this process an idle reader of its standard output and error, if
// they are pipes. A signal may end the pipe's real reader too, and Terraform
// would then die of SIGPIPE as it announced its shutdown, before it had saved.
var keepPipesOpen = sync.OnceFunc(func() {
	for _, path := range []string{"/proc/self/fd/1", "/proc/self/fd/2"} {
		if info, err := os.Stat(path); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			_, _ = unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0) // It stays open until we end.
		}
	}
})

// showAs names this process for ps, which would show "exe".
func showAs(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

// programName returns a process's argv[0], or "".
func programName(pid int) string {
	args, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	name, _, _ := strings.Cut(string(args), "\x00")
	return name
}

// programFile returns the path of the file that a process runs, or "".
func programFile(pid int) string {
	path, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/exe")
	return path
}

// outputSocket names the socket that is a process's standard output, or is "" if that is none.
func outputSocket(pid int) string {
	if name, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/fd/1"); strings.HasPrefix(name, "socket:") {
		return name
	}
	return ""
}

func listProcesses() []process {
	entries, _ := os.ReadDir("/proc")
	var all []process
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, alive := findProcess(pid); alive {
				all = append(all, p)
			}
		}
	}
	return all
}

func findProcess(pid int) (p process, alive bool) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	stat := string(data)
	open, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	if err != nil || open < 0 || end < open {
		return process{}, false
	}
	// Fields are numbered as in proc_pid_stat(5).
	const state, parent, group, threads, start, ignored = 3, 4, 5, 20, 22, 33
	fields := append(make([]string, state), strings.Fields(stat[end+1:])...)
	if len(fields) <= ignored {
		return process{}, false
	}
	p.pid, p.name = pid, stat[open+1:end]
	p.parent, _ = strconv.Atoi(fields[parent])
	p.group, _ = strconv.Atoi(fields[group])
	p.start, _ = strconv.ParseInt(fields[start], 10, 64)
	p.ignored, _ = strconv.ParseUint(fields[ignored], 10, 64)
	// A process shows as a zombie once its first thread has ended, while others may run.
	dead := fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1"
	return p, !dead
}
