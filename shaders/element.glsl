// Elements are moved as unsigned integers of their own width, which keeps every bit of every dtype.
// `Stored` is an element in memory and `Element` is one in a register. WIDTH is in bytes.
//
// Narrow elements are stored by narrow writes, never by read-modify-write of a word, so neighbours cannot race.

#if WIDTH == 1
#extension GL_EXT_shader_8bit_storage : require
#define Stored uint8_t
#define Element uint
#define TEXEL_FORMAT rgba8ui
#elif WIDTH == 2
#extension GL_EXT_shader_16bit_storage : require
#define Stored uint16_t
#define Element uint
#define TEXEL_FORMAT rgba16ui
#elif WIDTH == 4
#define Stored uint
#define Element uint
#define TEXEL_FORMAT rgba32ui
#elif WIDTH == 8
#define Stored uvec2
#define Element uvec2
#elif WIDTH == 16
#define Stored uvec4
#define Element uvec4
#endif
