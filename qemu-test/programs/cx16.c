/* Succeeds if the CPU says that it has cmpxchg16b, and the instruction works. */
#include <cpuid.h>
#include <stdint.h>

int main(void)
{
	_Alignas(16) uint64_t pair[2] = { 1, 2 };
	uint64_t low = 1, high = 2;
	uint32_t eax, ebx, ecx, edx;

	__cpuid(1, eax, ebx, ecx, edx);
	if (!(ecx & bit_CMPXCHG16B))
		return 1;
	__asm__ volatile("lock cmpxchg16b %0"
			 : "+m"(pair), "+a"(low), "+d"(high)
			 : "b"(3UL), "c"(4UL)
			 : "cc");
	return pair[0] != 3 || pair[1] != 4;
}
