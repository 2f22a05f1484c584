package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/cordon/internal/digest"
)

// Settings is how an image wants its commands run. An empty field leaves the choice open.
type Settings struct {
	Env  []string `json:"Env,omitempty"`  // as NAME=value
	User string   `json:"User,omitempty"` // a name or number, with an optional ":group"
	Dir  string   `json:"WorkingDir,omitempty"`

	Entrypoint words  `json:"Entrypoint,omitempty"`
	Cmd        words  `json:"Cmd,omitempty"`
	StopSignal string `json:"StopSignal,omitempty"` // of the image's own command
}

// Command returns the image's own command, which may be empty.
func (s Settings) Command() []string {
	if slices.Equal(s.Entrypoint, words{""}) { // how a build clears its base's
		return s.Cmd
	}
	return slices.Concat(s.Entrypoint, s.Cmd)
}

// words are a command. As Docker does, it reads a lone string as one word.
type words []string

func (w *words) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(w))
}

// A document has what Cordon reads of an OCI index, manifest or configuration.
// An image's digest is that of one of these, which names all else by digest in turn.
type document struct {
	Manifests []descriptor `json:"manifests"` // an index
	Layers    []descriptor `json:"layers"`    // a manifest
	Config    struct {
		Digest digest.Digest `json:"digest"` // a manifest
		Settings
	} `json:"config"`
	platform         // a configuration
	RootFS   *rootFS `json:"rootfs"`
}

type rootFS struct {
	Type    string          `json:"type"`
	DiffIDs []digest.Digest `json:"diff_ids"` // of the layers, uncompressed
}

type descriptor struct {
	Digest   digest.Digest `json:"digest"`
	Size     int64         `json:"size"`
	Platform platform      `json:"platform"`

	Annotations struct {
		Subject   string `json:"io.containerd.manifest.subject"`
		Reference string `json:"vnd.docker.reference.digest"`
		NamedBy   string `json:"vnd.cordon.digest"` // "config" if Export made the manifest
	} `json:"annotations"`
}

// isAttachment reports whether d is about another image, as an attestation or a signature is.
func (d descriptor) isAttachment() bool {
	return d.Annotations.Subject != "" || d.Annotations.Reference != ""
}

type platform struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
}

func (p platform) runsHere() bool {
	return (p.OS == "" || p.OS == "linux") && (p.Architecture == "" || p.Architecture == arch)
}

// configurationOf returns the configuration that names a root tar. Contracts
// hold its digest, so its encoding must never change.
func configurationOf(layer digest.Digest, settings Settings) ([]byte, error) {
	return json.Marshal(struct {
		Config Settings `json:"config"`
		RootFS rootFS   `json:"rootfs"`
	}{settings, rootFS{"layers", []digest.Digest{layer}}})
}

// An outline is all the parts of an image, for this architecture.
type outline struct {
	documents []digest.Digest
	layers    []descriptor    // lowest first
	diffIDs   []digest.Digest // of the layers, as the configuration claims
	settings  Settings
}

// blobs returns the documents, and then the layers.
func (o *outline) blobs() []digest.Digest {
	all := slices.Clone(o.documents)
	for _, layer := range o.layers {
		all = append(all, layer.Digest)
	}
	return all
}

// A documentReader returns a document that it has verified. Registries serve
// configurations apart from the others.
type documentReader func(d digest.Digest, isConfiguration bool) ([]byte, error)

// trace follows the documents from top down to the layers.
func trace(top digest.Digest, read documentReader) (*outline, error) {
	o, next, hasManifest := new(outline), top, false
	for range 5 {
		if _, err := digest.Parse(string(next)); err != nil {
			return nil, err
		}
		data, err := read(next, hasManifest)
		if err != nil {
			return nil, err
		}
		var doc document
		if err := json.Unmarshal(data, &doc); err != nil {
			return nil, fmt.Errorf("a manifest or configuration is malformed: %w", err)
		}
		o.documents = append(o.documents, next)
		switch {
		case doc.RootFS != nil:
			if !hasManifest {
				for _, d := range doc.RootFS.DiffIDs {
					o.layers = append(o.layers, descriptor{Digest: d})
				}
			}
			o.settings, o.diffIDs = doc.Config.Settings, doc.RootFS.DiffIDs
			return o, o.check(doc.platform)
		case !hasManifest && doc.Manifests != nil && doc.Layers == nil:
			if next, err = choose(doc.Manifests); err != nil {
				return nil, err
			}
		case !hasManifest && doc.Manifests == nil && doc.Layers != nil:
			o.layers, next, hasManifest = doc.Layers, doc.Config.Digest, true
		default:
			return nil, errors.New("it is not a container image in the OCI or Docker v2 format")
		}
	}
	return nil, errors.New("its indexes are nested too deeply")
}

func choose(manifests []descriptor) (digest.Digest, error) {
	i := slices.IndexFunc(manifests, func(m descriptor) bool { return m.Platform.runsHere() })
	if i < 0 {
		return "", errors.New("it has no variant for linux/" + arch)
	}
	return manifests[i].Digest, nil
}

func (o *outline) check(p platform) error {
	switch {
	case !p.runsHere():
		return fmt.Errorf("it is for %.40q, not linux/%s", p.OS+"/"+p.Architecture, arch)
	case len(o.layers) > maxLayers:
		return fmt.Errorf("it has more than the limit of %d layers", maxLayers)
	case strings.ContainsRune(strings.Join(o.settings.Env, "")+o.settings.User+o.settings.Dir, 0):
		return errors.New("its configuration has a NUL character")
	}
	var total int64
	for _, layer := range o.layers {
		if _, err := digest.Parse(string(layer.Digest)); err != nil {
			return err
		}
		if layer.Size < 0 || layer.Size > maxSize-total {
			return errTooLarge
		}
		total += layer.Size
	}
	return nil
}

// outline traces a stored image.
func (s *Store) outline(d digest.Digest) (*outline, error) {
	return trace(d, func(d digest.Digest, _ bool) ([]byte, error) { return s.readDocument(d) })
}
