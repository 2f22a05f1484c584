package exec

// args are a host function's parameters.
type args [9]uint32

type hostFunc struct {
	signature string // see signature
	run       func(*instance, args) int32
}

const preview1 = "wasi_snapshot_preview1."

var argv = []string{"task"}

// imports is everything that a program may import.
var imports = map[string]hostFunc{
	"cordon.http": {"iiii:i", (*instance).http},

	preview1 + "args_get":            {"ii:i", func(in *instance, a args) int32 { return in.list(argv, a) }},
	preview1 + "args_sizes_get":      {"ii:i", func(in *instance, a args) int32 { return in.listSizes(argv, a) }},
	preview1 + "environ_get":         {"ii:i", func(in *instance, a args) int32 { return in.list(in.env, a) }},
	preview1 + "environ_sizes_get":   {"ii:i", func(in *instance, a args) int32 { return in.listSizes(in.env, a) }},
	preview1 + "clock_res_get":       {"ii:i", func(in *instance, a args) int32 { return in.putTime(a[0], a[1], 1) }},
	preview1 + "clock_time_get":      {"iIi:i", func(in *instance, a args) int32 { return in.putTime(a[0], a[2], in.now(a[0])) }},
	preview1 + "fd_close":            {"i:i", (*instance).stdio},
	preview1 + "fd_fdstat_get":       {"ii:i", (*instance).stat},
	preview1 + "fd_fdstat_set_flags": {"ii:i", (*instance).stdio},
	preview1 + "fd_read":             {"iiii:i", (*instance).read},
	preview1 + "fd_write":            {"iiii:i", (*instance).write},
	preview1 + "poll_oneoff":         {"iiii:i", (*instance).poll},
	preview1 + "proc_exit":           {"i:", (*instance).exit},
	preview1 + "random_get":          {"ii:i", (*instance).random},
	preview1 + "sched_yield":         {":i", func(*instance, args) int32 { return ok }},

	preview1 + "fd_advise":               {"iIIi:i", refuse},
	preview1 + "fd_allocate":             {"iII:i", refuse},
	preview1 + "fd_datasync":             {"i:i", refuse},
	preview1 + "fd_fdstat_set_rights":    {"iII:i", refuse},
	preview1 + "fd_filestat_get":         {"ii:i", refuse},
	preview1 + "fd_filestat_set_size":    {"iI:i", refuse},
	preview1 + "fd_filestat_set_times":   {"iIIi:i", refuse},
	preview1 + "fd_pread":                {"iiiIi:i", refuse},
	preview1 + "fd_prestat_dir_name":     {"iii:i", noFolder},
	preview1 + "fd_prestat_get":          {"ii:i", noFolder},
	preview1 + "fd_pwrite":               {"iiiIi:i", refuse},
	preview1 + "fd_readdir":              {"iiiIi:i", refuse},
	preview1 + "fd_renumber":             {"ii:i", refuse},
	preview1 + "fd_seek":                 {"iIii:i", refuse},
	preview1 + "fd_sync":                 {"i:i", refuse},
	preview1 + "fd_tell":                 {"ii:i", refuse},
	preview1 + "path_create_directory":   {"iii:i", refuse},
	preview1 + "path_filestat_get":       {"iiiii:i", refuse},
	preview1 + "path_filestat_set_times": {"iiiiIIi:i", refuse},
	preview1 + "path_link":               {"iiiiiii:i", refuse},
	preview1 + "path_open":               {"iiiiiIIii:i", refuse},
	preview1 + "path_readlink":           {"iiiiii:i", refuse},
	preview1 + "path_remove_directory":   {"iii:i", refuse},
	preview1 + "path_rename":             {"iiiiii:i", refuse},
	preview1 + "path_symlink":            {"iiiii:i", refuse},
	preview1 + "path_unlink_file":        {"iii:i", refuse},
	preview1 + "proc_raise":              {"i:i", refuse},
	preview1 + "sock_accept":             {"iii:i", refuse},
	preview1 + "sock_recv":               {"iiiiii:i", refuse},
	preview1 + "sock_send":               {"iiiii:i", refuse},
	preview1 + "sock_shutdown":           {"ii:i", refuse},
}

func refuse(*instance, args) int32 { return notCapable }

// noFolder is the answer by which a guest learns that it has no folders.
func noFolder(*instance, args) int32 { return badFile }
