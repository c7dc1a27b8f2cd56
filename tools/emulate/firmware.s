# Stands in for the BIOS and the boot loader, which would spend many emulated seconds copying files from a disk. The
# kernel is already in memory, so this only enters it as the PVH boot protocol asks: flat 32-bit protected mode, with
# the address of the start information in ebx. IMAGE_START, IMAGE_END and KERNEL_ENTRY come from the command line.

        .set ROM, 0xffff0000

        .code16
start:  lgdtl %cs:descriptor_table - start
        mov $0x11, %eax                         # Protected mode, caches on.
        mov %eax, %cr0
        ljmpl $8, $ROM + protected - start

        .code32
protected:
        mov $16, %eax
        mov %eax, %ds
        mov %eax, %es
        mov %eax, %ss

        # Bochs 2.7 gives out host memory in order of first use, yet loads a RAM image into it in one piece. The image
        # appears at the right addresses only if its pages are the first to be touched, in ascending order.
        mov $IMAGE_START, %ebx
        mov %ebx, %esi
touch:  mov (%esi), %eax
        add $4096, %esi
        cmp $IMAGE_END, %esi
        jb touch

        mov $KERNEL_ENTRY, %eax
        jmp *%eax

descriptor_table:                               # The unused null descriptor holds the table's limit and address.
        .word 23
        .long ROM + descriptor_table - start
        .word 0
        .quad 0x00cf9b000000ffff                # Code.
        .quad 0x00cf93000000ffff                # Data.

        .code16
        .org 0xfff0                             # The reset vector.
        jmp start
        .org 0x10000
