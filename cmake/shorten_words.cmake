# A script: turns the words of SPIR-V in the file `words` into bytes in the file `bytes`, at half
# the size, since most words are small. src/vulkan/pipelines.c restores them.
#
# A word below 0x80 is one byte. Any other starts with a byte whose high digit is 8 plus the count
# of bytes that follow, and whose low digit is the word's first.
file(READ ${words} text)
set(byte "([0-9a-f][0-9a-f])")
string(REGEX REPLACE "0x000000([0-7].)" "0X\\1" text "${text}")
string(REGEX REPLACE "0x00000(.)${byte}" "0X9\\1,0X\\2" text "${text}")
string(REGEX REPLACE "0x000(.)${byte}${byte}" "0Xa\\1,0X\\2,0X\\3" text "${text}")
string(REGEX REPLACE "0x${byte}${byte}${byte}${byte}" "0Xc0,0X\\1,0X\\2,0X\\3,0X\\4" text "${text}")
file(WRITE ${bytes} "${text}")
