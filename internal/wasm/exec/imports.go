package exec

// args are a host function's parameters.
type args [9]uint32

type hostFunc struct {
	signature string // see signature
	run       func(*instance, args) int32
}

const wasi = "wasi_snapshot_preview1."

var argv = []string{"task"}

// imports is everything that a program may import.
var imports = map[string]hostFunc{
	"cordon.http": {"iiii:i", (*instance).http},

	wasi + "args_get":            {"ii:i", func(in *instance, a args) int32 { return in.list(argv, a) }},
	wasi + "args_sizes_get":      {"ii:i", func(in *instance, a args) int32 { return in.listSizes(argv, a) }},
	wasi + "environ_get":         {"ii:i", func(in *instance, a args) int32 { return in.list(in.env, a) }},
	wasi + "environ_sizes_get":   {"ii:i", func(in *instance, a args) int32 { return in.listSizes(in.env, a) }},
	wasi + "clock_res_get":       {"ii:i", func(in *instance, a args) int32 { return in.clock(a[0], a[1], 1) }},
	wasi + "clock_time_get":      {"iIi:i", func(in *instance, a args) int32 { return in.clock(a[0], a[2], in.now(a[0])) }},
	wasi + "fd_close":            {"i:i", (*instance).stdio},
	wasi + "fd_fdstat_get":       {"ii:i", (*instance).stat},
	wasi + "fd_fdstat_set_flags": {"ii:i", (*instance).stdio},
	wasi + "fd_read":             {"iiii:i", (*instance).read},
	wasi + "fd_write":            {"iiii:i", (*instance).write},
	wasi + "poll_oneoff":         {"iiii:i", (*instance).poll},
	wasi + "proc_exit":           {"i:", (*instance).exit},
	wasi + "random_get":          {"ii:i", (*instance).random},
	wasi + "sched_yield":         {":i", func(*instance, args) int32 { return ok }},

	wasi + "fd_advise":               {"iIIi:i", refuse},
	wasi + "fd_allocate":             {"iII:i", refuse},
	wasi + "fd_datasync":             {"i:i", refuse},
	wasi + "fd_fdstat_set_rights":    {"iII:i", refuse},
	wasi + "fd_filestat_get":         {"ii:i", refuse},
	wasi + "fd_filestat_set_size":    {"iI:i", refuse},
	wasi + "fd_filestat_set_times":   {"iIIi:i", refuse},
	wasi + "fd_pread":                {"iiiIi:i", refuse},
	wasi + "fd_prestat_dir_name":     {"iii:i", noFolder},
	wasi + "fd_prestat_get":          {"ii:i", noFolder},
	wasi + "fd_pwrite":               {"iiiIi:i", refuse},
	wasi + "fd_readdir":              {"iiiIi:i", refuse},
	wasi + "fd_renumber":             {"ii:i", refuse},
	wasi + "fd_seek":                 {"iIii:i", refuse},
	wasi + "fd_sync":                 {"i:i", refuse},
	wasi + "fd_tell":                 {"ii:i", refuse},
	wasi + "path_create_directory":   {"iii:i", refuse},
	wasi + "path_filestat_get":       {"iiiii:i", refuse},
	wasi + "path_filestat_set_times": {"iiiiIIi:i", refuse},
	wasi + "path_link":               {"iiiiiii:i", refuse},
	wasi + "path_open":               {"iiiiiIIii:i", refuse},
	wasi + "path_readlink":           {"iiiiii:i", refuse},
	wasi + "path_remove_directory":   {"iii:i", refuse},
	wasi + "path_rename":             {"iiiiii:i", refuse},
	wasi + "path_symlink":            {"iiiii:i", refuse},
	wasi + "path_unlink_file":        {"iii:i", refuse},
	wasi + "proc_raise":              {"i:i", refuse},
	wasi + "sock_accept":             {"iii:i", refuse},
	wasi + "sock_recv":               {"iiiiii:i", refuse},
	wasi + "sock_send":               {"iiiii:i", refuse},
	wasi + "sock_shutdown":           {"ii:i", refuse},
}

func refuse(*instance, args) int32 { return notCapable }

// noFolder is the answer by which a guest learns that it has no folders.
func noFolder(*instance, args) int32 { return badFile }
