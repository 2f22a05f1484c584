package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// writeWheel writes the Python package into dist. The programs are its scripts,
// which pip installs side by side. The same files give the same bytes.
func writeWheel(version, dist string, programs []string) error {
	version, err := pythonVersion(version)
	if err != nil {
		return err
	}
	platform, err := platformTag(programs)
	if err != nil {
		return err
	}
	name, tag := "cordon-"+version, "py3-none-"+platform
	info, scripts := name+".dist-info/", name+".data/scripts/"
	sources := map[string]string{info + "METADATA": "python/METADATA", info + "licenses/LICENSE": "LICENSE", "cordon/py.typed": "python/cordon/py.typed"}
	modules, _ := filepath.Glob("python/cordon/*.py") // the pattern is well formed
	for _, path := range modules {
		sources["cordon/"+filepath.Base(path)] = path
	}
	for _, path := range programs {
		sources[scripts+filepath.Base(path)] = path
	}
	files := map[string][]byte{}
	for name, path := range sources {
		if files[name], err = os.ReadFile(path); err != nil {
			return err
		}
	}
	var notices bytes.Buffer
	if err := writeNotices(&notices); err != nil {
		return err
	}
	files[info+"licenses/THIRD-PARTY-NOTICES"] = notices.Bytes()
	files[info+"METADATA"] = fmt.Appendf(nil, "Metadata-Version: 2.4\nVersion: %s\nLicense-File: LICENSE\nLicense-File: THIRD-PARTY-NOTICES\n%s", version, files[info+"METADATA"])
	files[info+"WHEEL"] = fmt.Appendf(nil, "Wheel-Version: 1.0\nGenerator: cordon\nRoot-Is-Purelib: false\nTag: %s\n", tag)

	names := slices.Sorted(maps.Keys(files))
	var record []byte
	for _, name := range names {
		sum := sha256.Sum256(files[name])
		record = fmt.Appendf(record, "%s,sha256=%s,%d\n", name, base64.RawURLEncoding.EncodeToString(sum[:]), len(files[name]))
	}
	files[info+"RECORD"] = fmt.Appendf(record, "%sRECORD,,\n", info)

	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for _, name := range append(names, info+"RECORD") {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(0o644)
		if strings.HasPrefix(name, scripts) {
			header.SetMode(0o755)
		}
		w, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := w.Write(files[name]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), os.WriteFile(filepath.Join(dist, name+"-"+tag+".whl"), wheel.Bytes(), 0o644))
}

var versionParts = regexp.MustCompile(`^(\d+(?:\.\d+)*)(?:-(alpha|beta|rc)\.?(\d+))?([-+].*)?$`)

// pythonVersion spells a version as PEP 440 does. What that has no word for goes in the local part.
func pythonVersion(version string) (string, error) {
	m := versionParts.FindStringSubmatch(strings.ToLower(version))
	if m == nil {
		return "", fmt.Errorf("a wheel cannot have the version %q: write it as 1.2.3, 1.2.3-rc1 or 1.2.3+TEXT", version)
	}
	public := m[1] + map[string]string{"alpha": "a", "beta": "b", "rc": "rc"}[m[2]] + m[3]
	if strings.HasPrefix(m[4], "-") {
		public += ".dev0" // it comes before the release
	}
	if local := regexp.MustCompile(`[a-z0-9]+`).FindAllString(m[4], -1); local != nil {
		return public + "+" + strings.Join(local, "."), nil
	}
	return public, nil
}

var manylinuxLibrary = regexp.MustCompile(`^(lib(c|m|dl|rt|pthread|gcc_s)|ld-linux-[a-z0-9-]+)\.so\.\d$`)

// platformTag names the oldest glibc that has every symbol which the programs import.
// The first program's processor is the host's: a guest's programs may be for another.
func platformTag(programs []string) (string, error) {
	arch, glibc, portable := "", 17, true
	for i, path := range programs {
		f, err := elf.Open(path)
		if err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		defer f.Close()
		if i == 0 {
			arch = map[elf.Machine]string{elf.EM_X86_64: "x86_64", elf.EM_AARCH64: "aarch64"}[f.Machine]
		}
		libraries, err := f.ImportedLibraries()
		if err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		if len(libraries) == 0 {
			continue
		}
		needs, err := f.DynamicVersionNeeds()
		if err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		for _, library := range libraries {
			portable = portable && manylinuxLibrary.MatchString(library)
		}
		for _, library := range needs {
			for _, need := range library.Needs {
				var minor int
				_, _ = fmt.Sscanf(need.Dep, "GLIBC_2.%d", &minor) // others are libgcc's
				glibc = max(glibc, minor)
			}
		}
	}
	switch {
	case arch == "":
		return "", errors.New("a wheel needs programs for Linux on amd64 or arm64")
	case !portable:
		return "linux_" + arch, nil
	}
	return fmt.Sprintf("manylinux_2_%d_%s", glibc, arch), nil
}
