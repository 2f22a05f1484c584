package seal

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
)

// A hyperVReport is what Hyper-V's cmdlets say of one machine. Enums are given
// by name, which is the same in every language.
type hyperVReport struct {
	ID, Name, State                           string
	Generation, ProcessorCount                int
	MemoryStartup                             int64
	DynamicMemoryEnabled                      bool
	ExposeVirtualizationExtensions            bool
	AutomaticStartAction, AutomaticStopAction string
	AutomaticCheckpointsEnabled               bool
	CheckpointType                            string
	SecureBoot                                string
	TPMEnabled                                bool
	COM1, COM2                                string

	BootOrder []hyperVBootEntry
	Drives    []hyperVDrive
	Services  []hyperVService

	// How many there are of each.
	NetworkAdapters, DVDDrives, Checkpoints              uint
	GPUPartitions, AssignedDevices, FibreChannelAdapters uint
	SocketServices                                       uint // registered on the host
}

type hyperVBootEntry struct{ BootType, Path string }

type hyperVDrive struct {
	Path, ControllerType                 string
	ControllerNumber, ControllerLocation int
	Physical                             bool
}

type hyperVService struct {
	ID      string
	Enabled bool
}

// parseHyperVReport accepts a report only if it has every property once, of the
// right type, and no other. A missing or null one would otherwise read as "off".
func parseHyperVReport(data []byte) (report hyperVReport, _ error) {
	if err := json.Unmarshal(data, &report, json.RejectUnknownMembers(true)); err != nil {
		return report, err
	}
	var want, given any
	whole, err := json.Marshal(report)
	err = errors.Join(err, json.Unmarshal(whole, &want), json.Unmarshal(data, &given))
	return report, errors.Join(err, complete("VM", want, given))
}

// complete returns an error for the first value of want that given lacks.
func complete(path string, want, given any) error {
	if given == nil {
		return fmt.Errorf("%s is missing or null", path)
	}
	switch want := want.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(want)) {
			if err := complete(path+"."+key, want[key], given.(map[string]any)[key]); err != nil {
				return err
			}
		}
	case []any:
		for i := range want {
			if err := complete(fmt.Sprintf("%s[%d]", path, i), want[i], given.([]any)[i]); err != nil {
				return err
			}
		}
	}
	return nil
}
