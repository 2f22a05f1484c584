package disk

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// The scratch filesystem, in the terms of Linux's Documentation/filesystems/ext4.
// Each group starts with its two bitmaps and its inode table; the first has the
// superblock and the descriptors before them, and two folders and any journal after. The groups
// between the first and the last are marked uninitialised, so nothing is written for them.
const (
	minScratch = 16 << 20

	blockSize      = 4096
	groupBlocks    = 8 * blockSize
	inodeSize      = 256
	descriptorSize = 32
	rootInode      = 2
	journalInode   = 8
	lostInode      = 11 // lost+found, and the last that is in use
	scratchUUID    = "cordon-scratch-1"
)

var le = binary.LittleEndian

// FormatScratch makes the empty file f a sparse, writable ext4 of size bytes,
// without a journal, and with an inode for every 8 KiB.
func FormatScratch(f *os.File, size int64) error { return format(f, size, 0) }

// FormatLasting is FormatScratch with a journal of 4 to 16 MiB, so that the disk
// survives a machine that is killed. It syncs f.
func FormatLasting(f *os.File, size int64) error {
	if err := format(f, size, int(min(max(size/32, 4<<20), 16<<20)/blockSize)); err != nil {
		return err
	}
	return hostError(f.Sync(), filepath.Dir(f.Name()))
}

func format(f *os.File, size int64, journalBlocks int) error {
	if size < minScratch || size > maxDisk {
		return fault.Invalid("a disk must have from %s to %s, not %s", text.Size(minScratch), text.Size(maxDisk), text.Size(size))
	}
	return hostError(newLayout(size, journalBlocks).write(f, size), filepath.Dir(f.Name()))
}

// Blank makes the empty file f a disk of size zeros, which take no space.
func Blank(f *os.File, size int64) error { return errors.Join(allowHoles(f), f.Truncate(size)) }

type layout struct{ blocks, groups, groupInodes, tableBlocks, headBlocks, journalBlocks int }

func newLayout(size int64, journalBlocks int) layout {
	l := layout{blocks: int(size / blockSize), journalBlocks: journalBlocks}
	l.tableBlocks = min(l.blocks, groupBlocks) / 2 * inodeSize / blockSize
	l.groupInodes = l.tableBlocks * blockSize / inodeSize
	if tail := l.blocks % groupBlocks; tail < 2*l.tableBlocks { // too short to be a group
		l.blocks -= tail
	}
	l.groups = (l.blocks + groupBlocks - 1) / groupBlocks
	l.headBlocks = 1 + (l.groups*descriptorSize+blockSize-1)/blockSize
	return l
}

// group returns where a group's block bitmap is, how many blocks it has, and how many are in use.
func (l layout) group(g int) (bitmap, blocks, used int) {
	bitmap, blocks, used = g*groupBlocks, min(groupBlocks, l.blocks-g*groupBlocks), 2+l.tableBlocks
	if g == 0 {
		return l.headBlocks, blocks, l.headBlocks + used + 2 + l.journalBlocks
	}
	return bitmap, blocks, used
}

func (l layout) write(f *os.File, size int64) error {
	if err := Blank(f, size); err != nil {
		return err
	}
	head, free := make([]byte, l.headBlocks*blockSize), 0
	for g := range l.groups {
		free += l.describe(head[blockSize+g*descriptorSize:], g)
	}
	l.superblock(head[1024:], free)

	table := l.headBlocks + 2
	folders := table + l.tableBlocks
	inodes := make([]byte, blockSize)
	folderInode(inodes[(rootInode-1)*inodeSize:], 3, folders)
	folderInode(inodes[(lostInode-1)*inodeSize:], 2, folders+1)
	blocks := map[int][]byte{
		0:           head,
		table - 1:   newBitmap(lostInode, l.groupInodes),
		table:       inodes,
		folders:     folderBlock(child{rootInode, "."}, child{rootInode, ".."}, child{lostInode, "lost+found"}),
		folders + 1: folderBlock(child{lostInode, "."}, child{rootInode, ".."}),
	}
	if l.journalBlocks > 0 {
		blocks[folders+2] = l.journal(head[1024:], inodes[(journalInode-1)*inodeSize:], folders+2)
	}
	for _, g := range []int{0, l.groups - 1} {
		bitmap, count, used := l.group(g)
		blocks[bitmap] = newBitmap(used, count)
	}
	for block, data := range blocks {
		if _, err := f.WriteAt(data, int64(block)*blockSize); err != nil {
			return err
		}
	}
	return nil
}

// describe fills in a group's descriptor, and returns its count of free blocks.
func (l layout) describe(d []byte, g int) int {
	const inodesUninitialised, blocksUninitialised, tableZeroed = 1, 2, 4
	bitmap, blocks, used := l.group(g)
	inodes, folders, flags := l.groupInodes, 0, tableZeroed|inodesUninitialised|blocksUninitialised
	switch g {
	case 0:
		inodes, folders, flags = inodes-lostInode, 2, tableZeroed
	case l.groups - 1:
		flags &^= blocksUninitialised
	}
	put32(d, 0x00, bitmap, bitmap+1, bitmap+2)          // bg_block_bitmap, bg_inode_bitmap, bg_inode_table
	put16(d, 0x0c, blocks-used, inodes, folders, flags) // bg_free_blocks_count, bg_free_inodes_count, bg_used_dirs_count, bg_flags
	put16(d, 0x1c, inodes)                              // bg_itable_unused
	summed := append(le.AppendUint32([]byte(scratchUUID), uint32(g)), d[:0x1e]...)
	put16(d, 0x1e, int(crc16(summed))) // bg_checksum
	return blocks - used
}

func (l layout) superblock(s []byte, free int) {
	const (
		compat   = 0x8 | 0x20 | 0x200                   // ext_attr, dir_index, sparse_super2 (with no backups)
		incompat = 0x2 | 0x40                           // filetype, extent
		roCompat = 0x1 | 0x2 | 0x8 | 0x10 | 0x20 | 0x40 // sparse_super, large_file, huge_file, uninit_bg, dir_nlink, extra_isize
	)
	inodes := l.groups * l.groupInodes
	put32(s, 0x00, inodes, l.blocks, 0, free, inodes-lostInode)   // the totals, none reserved, and what is free
	put32(s, 0x18, 2, 2, groupBlocks, groupBlocks, l.groupInodes) // blocks and clusters of 1024<<2 bytes, and a group's share
	put16(s, 0x36, 0xffff, 0xef53, 1, 1)                          // s_max_mnt_count, s_magic, s_state: clean, s_errors: continue
	put32(s, 0x4c, 1)                                             // s_rev_level
	put32(s, 0x54, lostInode, inodeSize, compat, incompat, roCompat)
	copy(s[0x68:], scratchUUID)
	s[0xfc] = 1             // s_def_hash_version: half MD4
	put16(s, 0x15c, 32, 32) // s_min_extra_isize, s_want_extra_isize
	put32(s, 0x160, 2)      // s_flags: hashes are unsigned
}

// journal describes an empty journal in the superblock s and its inode, and returns its first block.
func (l layout) journal(s, inode []byte, start int) []byte {
	const hasJournal, usesExtents = 0x4, 0x80000
	size := l.journalBlocks * blockSize
	put16(inode, 0x00, 0o100600)               // i_mode
	put32(inode, 0x04, size)                   // i_size
	put16(inode, 0x1a, 1)                      // i_links_count
	put32(inode, 0x1c, size/512, usesExtents)  // i_blocks, i_flags
	put16(inode, 0x28, 0xf30a, 1, 4)           // eh_magic, eh_entries, eh_max
	put32(inode, 0x38, l.journalBlocks, start) // ee_len, ee_start
	put16(inode, 0x80, 32)                     // i_extra_isize

	s[0x5c] |= hasJournal        // s_feature_compat
	put32(s, 0xe0, journalInode) // s_journal_inum
	s[0xfd] = 1                  // s_jnl_backup_type: s_jnl_blocks has i_block and the size
	copy(s[0x10c:], inode[0x28:0x64])
	put32(s, 0x14c, size)

	block := make([]byte, blockSize)
	// h_magic, h_blocktype: superblock 2, h_sequence, s_blocksize, s_maxlen, s_first, s_sequence
	for i, v := range []uint32{0xc03b3998, 4, 0, blockSize, uint32(l.journalBlocks), 1, 1} {
		binary.BigEndian.PutUint32(block[4*i:], v)
	}
	copy(block[0x30:], scratchUUID)
	binary.BigEndian.PutUint32(block[0x40:], 1) // s_nr_users
	return block
}

func folderInode(inode []byte, links, block int) {
	put16(inode, 0x00, 0o40755)       // i_mode
	put32(inode, 0x04, blockSize)     // i_size
	put16(inode, 0x1a, links)         // i_links_count
	put32(inode, 0x1c, blockSize/512) // i_blocks
	put32(inode, 0x28, block)         // i_block[0]
	put16(inode, 0x80, 32)            // i_extra_isize
}

type child struct {
	inode int
	name  string
}

func folderBlock(children ...child) []byte {
	const isFolder = 2
	block := make([]byte, blockSize)
	rest := block
	for i, c := range children {
		length := 8 + (len(c.name)+3)&^3
		if i == len(children)-1 {
			length = len(rest)
		}
		put32(rest, 0, c.inode)
		put16(rest, 4, length, isFolder<<8|len(c.name))
		copy(rest[8:], c.name)
		rest = rest[length:]
	}
	return block
}

// newBitmap marks the first used of count things, and the padding after them all.
func newBitmap(used, count int) []byte {
	bitmap := make([]byte, blockSize)
	for i := range 8 * blockSize {
		if i < used || i >= count {
			bitmap[i/8] |= 1 << (i % 8)
		}
	}
	return bitmap
}

func put16(b []byte, at int, values ...int) {
	for i, v := range values {
		le.PutUint16(b[at+2*i:], uint16(v))
	}
}

func put32(b []byte, at int, values ...int) {
	for i, v := range values {
		le.PutUint32(b[at+4*i:], uint32(v))
	}
}

// crc16 is the checksum of a group: of the UUID, the group's number and its descriptor.
func crc16(data []byte) uint16 {
	sum := uint16(0xffff)
	for _, b := range data {
		sum ^= uint16(b)
		for range 8 {
			sum = sum>>1 ^ 0xa001*(sum&1)
		}
	}
	return sum
}
