package cli

import (
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/kv"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
	"example.com/cordon/internal/view"
)

func storeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "store",
		Short: "Show or erase what contracts remember between calls",
		Example: `  cordon store list
  cordon store forget shipping/zones 'SW1A 1AA'
  cordon store clear shipping`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(storeListCommand(), storeClearCommand(), storeForgetCommand())
	return cmd
}

type listedStore struct {
	Contract string   `json:"contract"`
	Store    string   `json:"store"`
	Key      string   `json:"key"`
	Value    string   `json:"value"`
	Entries  int64    `json:"entries"`
	Size     int64    `json:"size"`
	Label    []string `json:"label"`
	Relays   []string `json:"relayed_from,omitempty"`
	Signer   string   `json:"signer,omitempty"`
}

func storeListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the stores, and what each may hold",
		Args:    arguments(0, 0),
		RunE: action(func(ctx context.Context, h *host.Host, _ []string) error {
			names, damage := h.Stores.Names()
			all := []listedStore{}
			for _, name := range names {
				info, err := h.Stores.Info(ctx, name)
				if damage = errors.Join(damage, err); err == nil {
					contract, store, _ := strings.Cut(name, "/")
					a := info.Account
					all = append(all, listedStore{contract, store, a.Key.String(), a.Value.String(), info.Entries, info.Size, a.Label, a.Sources, info.Signer})
				}
			}
			if asJSON {
				return errors.Join(printJSON(all), damage)
			}
			if len(names) == 0 && damage == nil {
				say("There are no stores.")
				return nil
			}
			return errors.Join(printTable("STORE\tENTRIES\tSIZE\tMAY HOLD", all, func(s listedStore) []any {
				return []any{s.Contract + "/" + s.Store, s.Entries, text.Size(s.Size), strings.Join(s.Label, ", ")}
			}), damage)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func storeClearCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "clear NAME[/STORE]",
		Short: "Delete one store, or all the stores of a contract",
		Args:  arguments(1, 1),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			names, err := h.Stores.Names()
			if names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, args[0]+"/") }); len(names) == 0 {
				names = args
			}
			for _, name := range names {
				failure := h.Stores.Clear(ctx, name)
				if err = errors.Join(err, failure); failure == nil {
					say("Cleared %s.", name)
				}
			}
			return err
		}),
	}
}

func storeForgetCommand() *cobra.Command {
	var pseudonym bool
	cmd := &cobra.Command{
		Use:   "forget NAME/STORE KEY",
		Short: "Erase one key's value from a store",
		Long:  "KEY is the text itself if the store's keys are strings, chars or an enum, and otherwise JSON.\nPut -- before one that starts with a hyphen.",
		Args:  arguments(2, 2),
		RunE: action(func(ctx context.Context, h *host.Host, args []string) error {
			name := args[0]
			info, err := h.Stores.Info(ctx, name)
			if err != nil {
				return err
			}
			keys, err := storeKeys(h, info.Record, args[1], pseudonym)
			if err != nil {
				return err
			}
			for _, key := range keys {
				if found, err := h.Stores.Forget(ctx, name, key); err != nil {
					return err
				} else if found {
					say("Erased that key's value from %s.", name)
					return nil
				}
			}
			return fault.Invalid("%s has no such key; give it as the contract stored it, after any view, or add --pseudonym", name)
		}),
	}
	cmd.Flags().BoolVar(&pseudonym, "pseudonym", false, "the store's key is the pseudonym of KEY")
	return cmd
}

// storeKeys returns the keys that a user's text can mean. A pseudonym may be of a string or of an integer.
func storeKeys(h *host.Host, r kv.Record, typed string, pseudonym bool) ([]value.Value, error) {
	t, source := r.Account.Key, []byte(typed)
	if pseudonym && t.Kind != value.String {
		return nil, fault.Invalid("the keys of %s are of type %s, so they are not pseudonyms", r.Name, t)
	}
	if slices.Contains([]value.Kind{value.String, value.Char, value.Enum}, t.Kind) {
		source, _ = json.Marshal(typed) // any string encodes
	}
	key, err := value.Parse(t, source)
	if err != nil {
		return nil, fault.Invalid("the keys of %s are of type %s: %w", r.Name, t, err)
	} else if !pseudonym {
		return []value.Value{key}, nil
	}
	contract, _, _ := strings.Cut(r.Name, "/")
	secret, err := h.PseudonymKey(contract)
	if err != nil {
		return nil, err
	}
	of := view.View{Kind: view.Pseudonym}.Func(t, secret, nil)
	keys := []value.Value{of(key)}
	if n, ok := new(big.Int).SetString(typed, 10); ok {
		keys = append(keys, of(value.Value(n.String())))
	}
	return keys, nil
}
